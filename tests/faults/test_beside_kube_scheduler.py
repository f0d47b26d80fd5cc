"""A short soak: a live kube-scheduler competes for the same nodes, which come and go."""

from tests.faults import mischief
from tests.faults.soak import soak

FAULTS = [
    mischief.delay_bindings,
    mischief.end_a_watch_gap_in_410,
    mischief.cut_the_guard_off,
    mischief.freeze_the_leader_and_kill_the_next,
]


def test_nothing_is_overdrawn_while_the_guard_is_reached():
    run = soak(FAULTS, lifetimes=2000, seed=1)
    assert run.audit.bound > len(run.audit.unguarded) and run.audit.refused
