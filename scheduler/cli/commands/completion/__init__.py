"""`loadline completion`."""
