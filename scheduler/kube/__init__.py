"""Talking to the API server: credentials, list and watch, writes and the Lease."""
