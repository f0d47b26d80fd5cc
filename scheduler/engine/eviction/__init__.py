"""Whom to evict for a pod that fits nowhere."""
