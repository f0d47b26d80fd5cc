"""The devices that pods are given, written into their claims."""

import dataclasses
from collections.abc import Iterable

from scheduler.analysis.plan.device_claims import with_claims
from scheduler.analysis.plan.snapshot import Snapshot, engine_of
from scheduler.cache.devices.choices import Choice
from scheduler.cache.devices.store import CLAIM
from scheduler.model.devices.claims import Claim, Consumer
from scheduler.model.record import PodRecord


def reserved(claim: Claim, choice: Choice, pod: PodRecord) -> Claim:
    """Once the scheduler has written its choice for the pod."""
    consumers = dict.fromkeys([*claim.consumers, Consumer("pods", pod.name, pod.uid)])
    has_finalizer = claim.has_finalizer or choice.picks is not None
    return dataclasses.replace(
        claim, allocation=choice.allocation, consumers=tuple(consumers), has_finalizer=has_finalizer
    )


def served(snapshot: Snapshot, pods: Iterable[PodRecord]) -> tuple[Snapshot, dict[str, str]]:
    """Gives devices to pods that were written with their node. Says by key why some can have none."""
    engine = engine_of(dataclasses.replace(snapshot, existing=[pod.unseen() for pod in snapshot.existing]))
    cluster, claims, problems = engine.cluster, dict(snapshot.claims.by_key), {}
    existing = {pod.key: pod for pod in snapshot.existing}
    for written in pods:
        pod = engine.observe_pod(with_claims(engine, written.unseen(), snapshot.claims.templates))
        if pod.slot not in cluster.nodes.records:
            continue
        choices = cluster.devices.choose(cluster, pod)
        if choices and choices.problem:
            problems[pod.key] = cluster.devices.missing(pod) or "its node has no free devices for it"
        for choice in choices.of_claims if choices else ():
            claim = claims[choice.claim.key] = reserved(choice.claim, choice, pod)
            cluster.put_device_object(CLAIM, claim.key, claim)
        existing[pod.key] = pod.unseen()
    table = snapshot.claims._replace(by_key=claims)
    return dataclasses.replace(snapshot, existing=list(existing.values()), claims=table), problems
