"""CPython's random module."""
