"""Pose estimation and bundle adjustment."""
