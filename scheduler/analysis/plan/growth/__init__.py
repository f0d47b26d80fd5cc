"""Which nodes to add, so that the pods fit."""
