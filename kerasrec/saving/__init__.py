"""Opens saved models, of this format and of older ones."""
