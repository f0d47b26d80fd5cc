"""`loadline ui`."""
