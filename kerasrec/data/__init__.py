"""The log in memory: articles and impressions in flat NumPy arrays. Imports no framework."""
