"""What is allocatable, requested and assumed, as columns, and the indexes over it."""
