"""Benchmarks of what is left running: the server, tracking and counting."""
