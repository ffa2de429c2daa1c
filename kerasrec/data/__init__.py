"""Files to articles and impressions, in flat NumPy arrays. Imports no framework."""
