"""From a log to a trained model."""
