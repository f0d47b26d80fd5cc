"""Which pods `explain` was asked about."""

from typing import NamedTuple

from scheduler.analysis.plan.planner import Wanted
from scheduler.cache.gangs import gang_key
from scheduler.cli.sources.inputs import Inputs
from scheduler.cli.sources.loading import Loaded
from scheduler.files.workloads import WORKLOAD_KINDS
from scheduler.model.errors import UserError
from scheduler.model.record import PodRecord

_MAX_SUBJECTS = 20
_NAMED_IN_AN_ERROR = 5


class Subject(NamedTuple):
    pod: PodRecord
    notes: list[str]


def names_a_workload(reference: str) -> bool:
    return any(reference.lower().startswith(f"{kind.lower()}/") for kind in WORKLOAD_KINDS - {"Pod"})


def chosen(inputs: Inputs, loaded: Loaded, reference: str | None, *, only_one: bool) -> list[Subject]:
    """Without a reference, one pod for each workload or gang of the files."""
    if reference is None:
        subjects = _firsts(loaded.wanted)
        if not subjects:
            raise UserError("the files hold no pod that awaits a node. To explain one that is bound, name it")
    else:
        named = [each for each in loaded.wanted if each.workload.lower() == reference.lower()]
        near = [each for each in named if each.pod.namespace == inputs.namespace]
        subjects = _firsts(near or named) or [Subject(_pod(inputs, loaded, reference), [])]
    if len(subjects) > (1 if only_one else _MAX_SUBJECTS):
        limit = "-o describes one" if only_one else f"explain takes up to {_MAX_SUBJECTS}"
        keys = _listed([each.pod.key for each in subjects])
        raise UserError(f"the files give {len(subjects):,} pods to explain, and {limit}. Name one of: {keys}")
    return subjects


def _firsts(wanted: list[Wanted]) -> list[Subject]:
    families: dict[tuple[str, str], list[Wanted]] = {}
    for each in wanted:
        gang = gang_key(each.pod)
        families.setdefault(("", gang) if gang else (each.pod.namespace, each.workload), []).append(each)
    subjects = []
    for first, *rest in families.values():
        note = (
            f"It is the first of {len(rest) + 1:,} pods of {first.workload}. `loadline plan` places them all."
        )
        subjects.append(Subject(first.pod, [note] if rest and not gang_key(first.pod) else []))
    return subjects


def _pod(inputs: Inputs, loaded: Loaded, reference: str) -> PodRecord:
    namespace, name = inputs.split(reference)
    pods = loaded.engine.cluster.pods
    if pod := pods.get(f"{namespace}/{name}"):
        return pod
    # A wrong namespace, or a workload's name for a pod's, is the usual slip. Waiting pods are offered first.
    alike = [each for each in pods.values() if each.name == name or each.name.startswith(f"{name}-")]
    keys = [each.key for each in sorted(alike, key=lambda each: (each.placed or each.finished, each.key))]
    hint = f". Did you mean {_listed(keys)}?" if keys else ""
    raise UserError(f"there is no pod {name!r} in the namespace {namespace!r}{hint}")


def _listed(keys: list[str]) -> str:
    return ", ".join(keys[:_NAMED_IN_AN_ERROR]) + (", ..." if keys[_NAMED_IN_AN_ERROR:] else "")
