"""Generated walkarounds with known poses."""
