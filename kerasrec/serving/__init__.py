"""Recommendations for one reader at a time, in Python and over HTTP. Importing this package imports no framework."""
