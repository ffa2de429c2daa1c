"""What a server has acknowledged, as one log in SQLite or PostgreSQL. This needs no Keras."""
