"""The native profile in plain NumPy: each function maps flat indices to elements. Written to be read, and to be the
oracle that the tuned kernels are compared with, so it shares only their constants."""
