"""Converts values to and from the protocol's messages and statuses. The SDK and the server both use it."""
