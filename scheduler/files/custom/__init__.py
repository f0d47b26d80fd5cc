"""Custom resources that make pods: the known kinds, and how to tell that another may be one."""
