"""Work on many images: where they come from, and where their results go."""
