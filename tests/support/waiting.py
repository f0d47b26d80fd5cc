"""Waiting on conditions."""

import time


def wait_until(condition, what="", *, timeout=60, interval=0.05):
    """Polls until `condition()` is truthy and returns that value. `what` may be a callable."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > timeout:
            goal = what() if callable(what) else what or condition.__qualname__
            raise AssertionError(f"waited {timeout} s for {goal}; the last value was {value!r}")
        # A long wait asks less often, since each question takes time from what it awaits.
        time.sleep(min(max(interval, waited / 10), 4 * interval))
    return value


def holds_for(seconds, condition, what="", *, interval=0.05):
    """Fails as soon as `condition()` is falsy. For what must not happen, when no event marks the end."""
    deadline = time.monotonic() + seconds
    while True:
        assert condition(), f"{what or condition.__qualname__} stopped holding"
        if time.monotonic() > deadline:
            return
        time.sleep(interval)
