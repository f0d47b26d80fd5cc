"""The extender over HTTP: its routes, their bodies, and who may call them."""
