"""Writes a network in another runtime's format."""
