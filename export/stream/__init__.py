"""The live splat stream."""
