"""One filter or score a file, assembled in `registry`."""
