"""Which workloads an object belongs to, through its owners and theirs."""

import re
from collections.abc import Iterable, Iterator

from scheduler.files.custom.kinds import KINDS, custom_kind
from scheduler.files.manifests import Identity
from scheduler.files.workloads import TEMPLATE_HASH
from scheduler.model.meta import Meta, Owner
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Labels

_NAME_LABELS = {each.name_label: kind for kind, each in KINDS.items() if each.name_label}
# With no sight of an owner, its name may still tell that of its own.
_NAMED_AFTER = {
    "Job": ("CronJob", re.compile(r"(.+)-[0-9]{8,}")),
    "RayCluster": ("RayJob", re.compile(r"(.+?)(?:-raycluster)?-[a-z0-9]{5}")),
}
_MOST_GENERATIONS = 5


class Lineage:
    def __init__(self, middlemen: Iterable[tuple[str, Meta]]) -> None:
        """`middlemen` may stand between a pod and its workload, as a ReplicaSet does."""
        self._parents = {(kind, meta.namespace, meta.name): meta.controller for kind, meta in middlemen}

    def of_pod(self, pod: PodRecord) -> list[Identity]:
        return list(self.of(pod.namespace, pod.owner, pod.labels))

    def of(self, namespace: str, owner: Owner | None, labels: Labels) -> Iterator[Identity]:
        """Nearest first."""
        if owner is None:
            return
        for _ in range(_MOST_GENERATIONS):
            if owner is None or (kind := _kind_of(owner)) is None:
                break
            identity = (kind, namespace, owner.name)
            yield identity
            if identity not in self._parents:
                yield from _guessed(identity, labels)
            owner = self._parents.get(identity)
        yield from ((kind, namespace, labels[key]) for key, kind in _NAME_LABELS.items() if key in labels)


def _kind_of(owner: Owner) -> str | None:
    """None for a namesake, such as another project's StatefulSet."""
    if owner.api_version in ("", "v1", "apps/v1", "batch/v1"):
        return None if owner.kind == "Pod" else owner.kind
    return custom_kind(owner.api_version, owner.kind)


def _guessed(identity: Identity, labels: Labels) -> Iterator[Identity]:
    kind, namespace, name = identity
    stem, _, suffix = name.rpartition("-")
    if kind == "ReplicaSet" and suffix == labels.get(TEMPLATE_HASH):
        yield "Deployment", namespace, stem
    elif kind == "ReplicaSet" and suffix == labels.get(f"rollouts-{TEMPLATE_HASH}"):
        yield "Rollout", namespace, stem
    elif kind in _NAMED_AFTER and (match := _NAMED_AFTER[kind][1].fullmatch(name)):
        yield _NAMED_AFTER[kind][0], namespace, match[1]
