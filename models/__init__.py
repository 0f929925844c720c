"""Posed keyframes in, Gaussians out."""
