"""The built-in devices, and the code that finds and tests any backend."""
