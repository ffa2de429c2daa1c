"""Scoring a log, and measuring the scores."""
