"""Measures tensorgen beside its peers: `make bench`."""
