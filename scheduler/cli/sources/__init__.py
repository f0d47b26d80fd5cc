"""Where a command's objects come from: files, a live cluster, or both."""
