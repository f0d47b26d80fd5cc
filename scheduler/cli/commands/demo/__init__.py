"""`loadline demo`."""
