"""Immutable values that the SDK and the server share. Nothing here knows of gRPC."""
