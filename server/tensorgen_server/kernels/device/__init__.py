"""The native profile as one source for CUDA and OpenCL."""
