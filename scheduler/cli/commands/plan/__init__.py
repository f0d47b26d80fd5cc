"""`loadline plan`."""
