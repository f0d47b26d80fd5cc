"""`loadline inspect`."""
