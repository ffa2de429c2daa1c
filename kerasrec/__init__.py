"""A Keras 3 model zoo for news recommendation."""

__version__ = "0.1.0"
