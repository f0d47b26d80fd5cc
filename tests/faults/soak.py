"""`make soak`: two replicas schedule a full cluster in constant churn, under faults drawn from a seed.

It fails on a wrong binding, a pod left waiting that fits, drift, a traceback, or memory that grows.
The seed fixes the order of the faults. Their timing against the churn differs from run to run.
"""

import argparse
import random
import statistics
import time
from contextlib import ExitStack, closing

import psutil

from scheduler.sandbox.control_plane import ControlPlane
from tests.faults import scenery
from tests.faults.churn import STEP, Churn
from tests.faults.mischief import FAULTS, Stage
from tests.faults.witness import Witness
from tests.support.cluster import Cluster
from tests.support.waiting import wait_until

NODES = 60
LIFETIMES_A_ROUND = 25_000
# Allocators and bounded memos level off. A leak of 300 bytes a lifetime exceeds this in a full run.
GROWTH_ALLOWED = 8 << 20


def growth(samples):
    """From the second third of the run to the last. The first is for warming up."""
    third = len(samples) // 3
    return statistics.median(samples[-third:]) - statistics.median(samples[third:-third])


def soak(stage, witness, churn, lifetimes, faults, chance):
    """Returns the memory of the replica that is never restarted, after each fault."""
    survivor = psutil.Process(stage.survivor.pid)
    began, memory = time.monotonic(), []
    print(f"{'seconds':>8} {'lifetimes':>10} {'MiB':>7}  after", flush=True)
    for number, fault in enumerate(faults, 1):
        fault(stage, chance)
        stage.give_the_lead_back()
        # However many pods came and went during the fault, it must get on afterwards.
        goal = max(lifetimes * number // len(faults), churn.lifetimes + STEP)
        wait_until(
            lambda goal=goal: witness.wrong or churn.has_reached(goal),
            lambda: (
                f"progress, with {len(witness.placed())} pods placed and {len(witness.waiting())} waiting"
            ),
            timeout=120 + (goal - churn.lifetimes) // 10,
            interval=0.25,
        )
        witness.assert_nothing_wrong()
        memory.append(survivor.memory_info().rss)
        row = f"{time.monotonic() - began:8.0f} {churn.lifetimes:10} {memory[-1] / 2**20:7.1f}"
        print(f"{row}  {fault.__name__.replace('_', ' ')}", flush=True)
    return memory


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--lifetimes", type=int, default=100_000, help="pods to bind and delete")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    # Shuffled rounds, so that even a short run meets every fault.
    rounds = max(1, options.lifetimes // LIFETIMES_A_ROUND)
    faults = [fault for _ in range(rounds) for fault in chance.sample(FAULTS, len(FAULTS))]
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(apiserver_flags=["--etcd-compaction-interval=30s"]))
        cluster = stack.enter_context(closing(Cluster(plane)))
        room = scenery.add_nodes_under_policy(cluster, NODES)
        stage = stack.enter_context(closing(Stage(cluster)))
        witness = stack.enter_context(closing(Witness(plane)))
        churn = Churn(cluster, witness, room, options.seed)
        try:
            with churn:
                memory = soak(stage, witness, churn, options.lifetimes, faults, chance)
            # The room of a binding in doubt may stay held for over a minute.
            scenery.assert_sound(cluster, *stage.replicas, timeout=120)
            witness.assert_nothing_wrong()
            for replica in stage.replicas:
                scenery.assert_no_drift(replica)
                stage.assert_clean(replica)
        except BaseException:
            print(*(replica.log()[-3000:] for replica in stage.replicas), sep="\n---\n")
            raise
        audits = stage.survivor.metric("loadline_cache_audits_total", resource="pods")
        bindings = stage.survivor.metric("scheduler_schedule_attempts_total", result="scheduled")
    print(f"Seed {options.seed}: {churn.lifetimes} lifetimes, {len(faults)} faults, no wrong binding.")
    print(f"The cluster was exactly full {churn.fills} times.")
    print(f"The lasting replica bound {bindings:.0f} pods, and {audits:.0f} audits of them found no drift.")
    print(f"Its memory grew by {growth(memory) / 2**20:.1f} MiB from the run's second third to its last.")
    assert growth(memory) <= GROWTH_ALLOWED, f"memory grew by more than {GROWTH_ALLOWED >> 20} MiB"


if __name__ == "__main__":
    main()
