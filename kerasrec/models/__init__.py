"""News encoders, user encoders, and the function that joins a pair into a ranker."""
