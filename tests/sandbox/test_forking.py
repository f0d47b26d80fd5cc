"""A forked `loadline run` must end as one that was started afresh does."""

import signal
import subprocess

import pytest

from tests.support.loadline import LOADLINE


def test_a_forked_loadline_fails_as_a_fresh_one_does(cluster, loadline):
    forked, fresh = (loadline("--no-such-flag", ready=False, command=each) for each in (None, LOADLINE))
    assert forked.wait() == fresh.wait() == 2
    assert forked.log().splitlines()[-1] == fresh.log().splitlines()[-1]


def test_a_forked_loadline_takes_signals(cluster, loadline):
    stopped, killed = loadline(), loadline()
    with pytest.raises(subprocess.TimeoutExpired):
        stopped.wait(0.01)
    killed.kill()
    assert stopped.is_running() and not killed.is_running()
    assert (stopped.stop(), killed.wait()) == (0, -signal.SIGKILL)
