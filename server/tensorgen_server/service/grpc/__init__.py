"""The gRPC transport: it turns requests into orders for `calls.py`, and results into messages."""
