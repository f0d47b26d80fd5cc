"""What a process has used."""

import re
from pathlib import Path


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
