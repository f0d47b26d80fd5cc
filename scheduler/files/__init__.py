"""Manifest files: read, checked, and turned into the pods that a cluster would make of them."""
