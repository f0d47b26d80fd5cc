"""What a process has used."""

import re
from pathlib import Path


def cpu_seconds(process):
    """With that of the children that it has waited for."""
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
