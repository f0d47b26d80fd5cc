"""`loadline explain`."""
