"""Typed layers and the NumPy reference that defines them. Imports NumPy only."""
