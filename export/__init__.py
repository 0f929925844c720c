"""Gaussians in, bytes out."""
