"""The native profile, compiled for the CPU."""
