"""Plumbing that knows nothing of networks: files, stored formats, HTTP, paths, limits, progress, argument checks."""
