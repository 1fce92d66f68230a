"""The arithmetic. Kernels trust their arguments, and know nothing of requests, devices or gRPC."""
