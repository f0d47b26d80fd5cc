"""Kubernetes objects and the arithmetic on them."""
