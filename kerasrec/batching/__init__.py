"""Impressions to packs of fixed shape, in NumPy."""
