"""The back end for NVIDIA GPUs: torch holds the arrays, and gsplat draws them."""
