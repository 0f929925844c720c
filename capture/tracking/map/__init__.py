"""Keyframes, landmarks and local mapping."""
