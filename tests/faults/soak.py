"""`make soak`: two replicas schedule a full cluster in constant churn, under faults drawn from a seed.

It fails on a wrong binding, a pod left waiting that fits, drift, a traceback, or memory that grows.
The seed fixes the order of the faults. Their timing against the churn differs from run to run.
"""

import argparse
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil

from scheduler.sandbox.api import ApiError, Unreachable
from scheduler.sandbox.control_plane import ControlPlane
from tests.faults import scenery
from tests.faults.checker import name_of
from tests.faults.mischief import FAULTS, Stage
from tests.faults.witness import Witness
from tests.support.cluster import Cluster
from tests.support.waiting import wait_until

NODES = 60
# Pods that wait for a place at any time, and the pods replaced in one step.
SURPLUS = 24
STEP = 100
LIFETIMES_A_ROUND = 25_000
# Allocators and bounded memos level off. A leak of 300 bytes a lifetime exceeds this in a full run.
GROWTH_ALLOWED = 8 << 20


class Churn:
    """Replaces placed pods with new ones, as fast as they are bound. Names come back, with new UIDs."""

    def __init__(self, cluster, witness, room, seed):
        self._cluster, self._witness, self._room = cluster, witness, room
        self._random = random.Random(seed)
        self._made = 0
        self._stopped = threading.Event()
        self._alive = set()
        self.lifetimes = self.fills = 0

    def __enter__(self):
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        with ThreadPoolExecutor(4) as pool:
            while not self._stopped.is_set():
                missing = self._room + SURPLUS - len(self._alive)
                list(pool.map(self._create, [self._next_pod() for _ in range(missing)]))
                placed = self._once_full()
                if len(placed) >= self._room - STEP:
                    # Else those that a shared limit holds would come to be all that wait.
                    waiting = self._witness.waiting()
                    list(
                        pool.map(self._delete, self._random.sample(waiting, min(len(waiting), SURPLUS) // 2))
                    )
                    self.lifetimes += sum(pool.map(self._delete, self._random.sample(placed, STEP)))

    def _once_full(self):
        """Only a full cluster shows one binding too many. Amid a fault, it does not wait for long."""
        deadline = time.monotonic() + 0.5
        while len(placed := self._witness.placed()) < self._room and time.monotonic() < deadline:
            time.sleep(0.01)
        self.fills += len(placed) >= self._room
        return placed

    def _next_pod(self):
        self._made += 1
        name = f"again-{self._random.randrange(200)}" if self._made % 5 == 0 else f"p-{self._made}"
        pod = scenery.varied(name, self._made)
        # As rollouts do, bring labels and sizes never seen before.
        pod["metadata"]["labels"] = {"revision": str(self._made // 20), "instance": str(self._made)}
        pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = str(1_000_000 + self._made // 20)
        return pod

    def _create(self, pod):
        key = name_of(pod)
        if key not in self._alive:
            _until_answered(lambda: self._cluster.create(pod))
            self._alive.add(key)

    def _delete(self, key):
        namespace, name = key.split("/")
        if key not in self._alive:
            return 0
        _until_answered(lambda: self._cluster.delete("pods", name, namespace))
        self._alive.remove(key)
        return 1


def _until_answered(call):
    """Outlasts a restart of the API server. After a lost reply, a 404 or a 409 means that it was done."""

    def answered():
        try:
            call()
        except ApiError as error:
            return error.status in (404, 409)
        except Unreachable:
            return False
        return True

    wait_until(answered, "the API server", timeout=300, interval=0.25)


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
            lambda goal=goal: witness.wrong or churn.lifetimes >= goal,
            lambda: (
                f"progress, with {len(witness.placed())} pods placed and {len(witness.waiting())} waiting"
            ),
            timeout=120 + (goal - churn.lifetimes) // 10,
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
