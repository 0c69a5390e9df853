"""The hot loops. Each module here is compiled twice, by Numba and by Cython: see ARCHITECTURE.md."""
