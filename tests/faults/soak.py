"""`make soak`: two replicas and kube-scheduler compete for a full cluster in churn, under faults from a seed.

It fails on a wrong binding, a device given twice or kept for nobody, a pod left waiting that fits, drift, a
traceback, or memory that grows.
The seed fixes the order of the faults. Their timing against the churn differs from run to run.
"""

import argparse
import random
import statistics
import time
from collections import Counter
from contextlib import ExitStack, closing, nullcontext, suppress
from typing import NamedTuple

import psutil

from scheduler.guard.verdicts import Result
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.workspace import Workspace
from tests.faults import scenery
from tests.faults.checker import Reader, consumers_of, judge_devices
from tests.faults.churn import STEP, URGENT, Churn, DeviceChurn
from tests.faults.mischief import DEVICE_FAULTS, FAULTS, Stage
from tests.faults.rival import ENFORCED_NAMESPACE, AuditLog
from tests.faults.witness import DeviceWitness, Witness
from tests.server.guard.installed import ENFORCED
from tests.support.cluster import Cluster
from tests.support.devices import APISERVER_FLAGS, GATES
from tests.support.objects import namespace, priority_class
from tests.support.waiting import wait_until

NODES = 60
DEVICE_NODES = 3
# Enough to want every device. Many more, and few would be placed before they go.
DEVICE_JOBS = 22
LIFETIMES_A_ROUND = 25_000
# Allocators and bounded memos level off. A leak of 300 bytes a lifetime exceeds this in a full run.
GROWTH_ALLOWED = 8 << 20


def growth(samples):
    """From the second third of the run to the last. The first is for warming up."""
    third = len(samples) // 3
    return statistics.median(samples[-third:]) - statistics.median(samples[third:-third])


class Outcome(NamedTuple):
    lifetimes: int
    fills: int
    memory: list
    """Of the replica that is never restarted, after each fault."""
    audit: AuditLog
    windows: list
    """The faults during which kube-scheduler bound a pod unguarded."""
    excused: int
    survivor: Counter
    """Its metrics, by name and result."""
    devices: DeviceWitness


def _go_through(faults, stage, witnesses, churn, audit, lifetimes, chance):
    witness = witnesses[0]
    survivor = psutil.Process(stage.survivor.pid)
    began, memory, windows = time.monotonic(), [], []
    print(f"{'seconds':>8} {'lifetimes':>10} {'MiB':>7} {'unguarded':>10} {'excused':>8}  after", flush=True)
    for number, fault in enumerate(faults, 1):
        unguarded = len(audit.unguarded)
        fault(stage, chance)
        stage.give_the_lead_back()
        # However many pods came and went during the fault, it must get on afterwards.
        goal = max(lifetimes * number // len(faults), churn.lifetimes + STEP)
        wait_until(
            lambda goal=goal: churn.has_reached(goal),
            lambda: (
                f"progress, with {len(witness.placed())} pods placed and {len(witness.waiting())} waiting"
            ),
            timeout=120 + (goal - churn.lifetimes) // 10,
            interval=0.25,
        )
        _assert_nothing_wrong(stage.cluster.plane, witnesses, audit)
        memory.append(survivor.memory_info().rss)
        windows += [fault] * (len(audit.unguarded) > unguarded)
        row = f"{time.monotonic() - began:8.0f} {churn.lifetimes:10} {memory[-1] / 2**20:7.1f}"
        print(f"{row} {len(audit.unguarded):10} {len(witness.wrong):8}  {fault.__name__}", flush=True)
    return memory, windows


def _assert_nothing_wrong(plane, witnesses, audit):
    def unguarded():
        return audit.catch_up().unguarded | audit.unguarded_claims

    # The log has a write only once it is answered, which can be after a witness has seen it.
    with suppress(AssertionError):
        wait_until(lambda: not any(each.unexcused(unguarded()) for each in witnesses), timeout=5)
    for each in witnesses:
        each.assert_nothing_wrong(unguarded())
    if witnesses[1].allocations:
        reader = Reader(plane)
        pods = reader.get("/api/v1/pods?fieldSelector=spec.schedulerName=loadline")["items"]
        assert not (lacking := judge_devices(reader, pods)[1]), lacking


def _end_the_unguarded(cluster, audit):
    """As a kubelet would, where they are too many."""
    audit.catch_up()
    claims = [
        each for each in cluster.list("resourceclaims") if each["metadata"]["uid"] in audit.unguarded_claims
    ]
    consumers = {uid for each in claims for uid in consumers_of(each)}
    for metadata in (each["metadata"] for each in cluster.list("pods")):
        if metadata["uid"] in audit.unguarded or metadata["uid"] in consumers:
            cluster.delete("pods", metadata["name"], metadata["namespace"])
    wait_until(
        lambda: not any(consumers.intersection(consumers_of(each)) for each in cluster.list("resourceclaims"))
    )


def soak(faults, lifetimes, seed, *, devices=False):
    with ExitStack() as stack:
        audit = AuditLog(stack.enter_context(Workspace()).folder)
        flags = ["--etcd-compaction-interval=30s", *audit.flags, *APISERVER_FLAGS * devices]
        plane = stack.enter_context(ControlPlane(apiserver_flags=flags))
        cluster = stack.enter_context(closing(Cluster(plane)))
        room = scenery.add_nodes_under_policy(cluster, NODES)
        cluster.create(namespace(ENFORCED_NAMESPACE, ENFORCED))
        if devices:
            scenery.add_devices(cluster, DEVICE_NODES)
            cluster.create(priority_class(URGENT, 100))
            plane.start_controller_manager("resourceclaim-controller", flags=[GATES])
        stage = stack.enter_context(closing(Stage(cluster, devices=devices)))
        witness = stack.enter_context(closing(Witness(plane)))
        witnesses = witness, stack.enter_context(closing(DeviceWitness(plane)))
        churn, jobs = Churn(cluster, witness, room, seed), DeviceChurn(cluster, DEVICE_JOBS, seed)
        try:
            with churn, jobs if devices else nullcontext():
                memory, windows = _go_through(
                    faults, stage, witnesses, churn, audit, lifetimes, random.Random(seed)
                )
            _end_the_unguarded(cluster, audit)
            # The room of a binding in doubt may stay held for over a minute.
            scenery.assert_sound(cluster, *stage.replicas, excused=jobs.gang_members, timeout=120)
            _assert_nothing_wrong(plane, witnesses, audit)
            for replica in stage.replicas:
                scenery.assert_no_drift(replica)
                stage.assert_clean(replica)
        except BaseException:
            print(*(replica.log()[-3000:] for replica in stage.replicas), sep="\n---\n")
            raise
        totals = Counter()
        for sample in stage.survivor.metrics():
            totals[sample.name, sample.labels.get("result") or sample.labels.get("resource")] += sample.value
    return Outcome(
        churn.lifetimes, churn.fills, memory, audit, windows, len(witness.wrong), totals, witnesses[1]
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--lifetimes", type=int, default=100_000, help="pods to bind and delete")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    # Shuffled rounds, so that even a short run meets every fault.
    rounds = max(1, options.lifetimes // LIFETIMES_A_ROUND)
    every = [*FAULTS, *DEVICE_FAULTS]
    faults = [fault for _ in range(rounds) for fault in chance.sample(every, len(every))]
    run = soak(faults, options.lifetimes, options.seed, devices=True)
    audit, grown = run.audit, growth(run.memory)
    bindings = run.survivor["scheduler_schedule_attempts_total", "scheduled"]
    audits = run.survivor["loadline_cache_audits_total", "pods"]
    reviews = ", ".join(f"{run.survivor['loadline_guard_reviews_total', each]:.0f} {each}" for each in Result)
    print(f"Seed {options.seed}: {run.lifetimes} lifetimes, {len(faults)} faults, no wrong binding.")
    print(f"The cluster was exactly full {run.fills} times.")
    print(f"kube-scheduler bound {audit.bound} pods, and the guard refused it {audit.refused} times.")
    print(
        f"In {len(run.windows)} windows, {len(audit.unguarded)} of them were bound with no leader in reach."
    )
    print(f"Those overdrew an account {run.excused} times.")
    print(f"Of {run.devices.allocations} allocations, {len(audit.unguarded_claims)} had no leader in reach.")
    print(f"Those overdrew {len(run.devices.wrong)} accounts. The guard refused {audit.refused_allocations}.")
    print(f"kube-scheduler overdrew {run.devices.by_kube_scheduler_alone} among its own claims.")
    print(f"The lasting replica bound {bindings:.0f} pods, and {audits:.0f} audits of them found no drift.")
    print(f"Its reviews: {reviews}.")
    print(f"Its memory grew by {grown / 2**20:.1f} MiB from the run's second third to its last.")
    assert grown <= GROWTH_ALLOWED, f"memory grew by more than {GROWTH_ALLOWED >> 20} MiB"


if __name__ == "__main__":
    main()
