"""What to seed, fit, split and prune, and when."""
