"""Frames in, posed keyframes out."""
