"""One folder a command. Its `command` module has the flags, and imports the rest only when it runs."""
