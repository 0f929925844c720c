"""Acting as a box's phone."""
