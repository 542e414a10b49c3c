"""Measuring a detector on labelled images. Nothing here prints."""
