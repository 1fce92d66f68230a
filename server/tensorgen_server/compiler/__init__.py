"""How CPU kernels become machine code: Numba, a cache, and explicit vectors."""
