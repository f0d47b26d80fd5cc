"""Loadline. Every module is internal: the commands, routes and metrics are the public interface."""
