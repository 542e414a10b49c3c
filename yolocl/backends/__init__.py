"""Each backend turns a plan's stages into kernel launches; the engine runs them."""
