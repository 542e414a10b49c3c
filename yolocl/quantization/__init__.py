"""int8: the calibration file, the scales that follow from it, and the integer reference."""
