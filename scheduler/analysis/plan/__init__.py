"""Where many pods would go, on these nodes or on fewer or more."""
