"""`loadline nodes`."""
