"""A textured mesh of a splat scene, fused from rendered depth."""
