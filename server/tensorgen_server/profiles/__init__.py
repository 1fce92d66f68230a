"""The frameworks' profiles: one folder for each framework, with its kernels."""
