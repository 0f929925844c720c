"""The vectorised Numba back end."""
