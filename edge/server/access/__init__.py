"""How a phone finds the box, and gets in."""
