"""The checks of scripts/platforms, which docs/platforms.md describes."""
