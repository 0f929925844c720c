"""Splat and mesh files."""
