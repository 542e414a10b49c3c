"""Darknet's file formats: cfg, weights, names, data and tree files."""
