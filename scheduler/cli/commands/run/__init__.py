"""`loadline run`."""
