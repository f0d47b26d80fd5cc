"""Where one pod fits as things stand, and which of those nodes is best."""
