"""The clients that talk to a server."""
