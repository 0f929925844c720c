"""Dense depth for a keyframe."""
