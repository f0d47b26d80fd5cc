"""Claims, volumes and storage classes, and what is attached where."""
