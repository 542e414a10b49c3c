"""How the bundled `codes` model is made: a seeded generator of labelled pictures, and the training program."""
