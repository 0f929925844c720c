"""Online camera tracking without calibration."""
