"""Model files. `model.read_model` is the one way in."""
