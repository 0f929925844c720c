"""The subject alone: found in 3D, outlined in each keyframe, and fitted again against those outlines."""
