"""Columns of a log to a model's arrays. Imports no framework."""
