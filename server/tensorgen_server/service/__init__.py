"""The gRPC server: its calls, its security, what it reports, and its life cycle."""
