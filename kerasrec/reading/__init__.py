"""Files and DataFrames to articles and impressions. Imports no framework."""
