"""A script that outlives its parent just long enough to clean up after it.

It leads the process group of a workspace, and its standard input is a pipe from the parent. However
the parent ends, even by SIGKILL, the kernel closes that pipe. (PR_SET_PDEATHSIG would fire when the
*thread* that started a process ends, and could not remove a folder.)
"""

import os
import shutil
import signal
import sys
import time


def main(folder: str) -> None:
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    # A group's leader cannot leave it, so a child does the killing from outside.
    if os.fork():
        os.wait()
        return
    os.setpgid(0, 0)
    os.killpg(group, signal.SIGKILL)
    # A dying process can still add a file.
    for _ in range(50):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
