"""The calls of Darknet's Python module."""
