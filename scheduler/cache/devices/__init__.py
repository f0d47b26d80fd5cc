"""Devices: what the drivers offer, and which claims have them."""
