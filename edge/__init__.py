"""The box: pipeline, scan store, server and command line."""

from .kernel_cache import provide_kernel_cache

provide_kernel_cache()  # before anything imports Numba
