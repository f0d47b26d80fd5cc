"""Which pods `explain` was asked about."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduler.analysis.plan.device_claims import lacking_template
from scheduler.analysis.plan.quotas import Quotas
from scheduler.analysis.plan.snapshot import Wanted
from scheduler.cache.gangs import gang_key
from scheduler.cli.sources.inputs import Inputs
from scheduler.cli.sources.loading import Loaded
from scheduler.files.workloads import kinds_called
from scheduler.model import figures
from scheduler.model.errors import UserError
from scheduler.model.record import PodRecord

_MAX_SUBJECTS = 20
_NAMED_IN_AN_ERROR = 5

Pods = Mapping[str, PodRecord]


class Subject(NamedTuple):
    pod: PodRecord
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()


def names_a_workload(reference: str) -> bool:
    return bool(kinds_called(reference.rpartition("/")[0]))


def chosen(
    inputs: Inputs, loaded: Loaded, pods: Pods, wanted: list[Wanted], reference: str | None, *, only_one: bool
) -> list[Subject]:
    """Without a reference, one pod for each workload or gang of the files."""
    if reference is None:
        if not (subjects := _firsts(wanted)):
            problem = "the files hold no pod that awaits a node. To explain one that is bound, name it"
            raise UserError("\n  ".join([problem, *map(str, inputs.not_counted)]))
    else:
        subjects = _of_workload(inputs, loaded, pods, wanted, reference) or [
            Subject(_pod(inputs, pods, reference))
        ]
        subjects = subjects[: 1 if only_one else _MAX_SUBJECTS]
    if len(subjects) > (1 if only_one else _MAX_SUBJECTS):
        limit = "-o describes one" if only_one else f"explain takes up to {_MAX_SUBJECTS}"
        keys = _listed([each.pod.key for each in subjects])
        raise UserError(f"the files give {len(subjects):,} pods to explain, and {limit}. Name one of: {keys}")
    quotas, new = Quotas.of(loaded.snapshot), {each.pod for each in wanted}
    return [
        each._replace(caveats=list(_obstacles(each.pod, each.pod in new, quotas, loaded)))
        for each in subjects
    ]


def _obstacles(pod: PodRecord, is_written: bool, quotas: Quotas, loaded: Loaded) -> Iterator[str]:
    """Those that lie before the scheduler."""
    if pod.bound_to or pod.finished or pod.terminating:
        return
    if is_written and not pod.version and (refusal := quotas.refusal_of_pod(pod)):
        yield f"But the API server would not create this pod: {refusal}"
    elif refusal := quotas.refusal_of_device_claims(pod):
        yield f"But the API server would not create its claim: {refusal}"
    if lacking := lacking_template(pod, loaded.snapshot.claims.templates):
        yield f"Its claim cannot be made: {lacking}."


def _of_workload(
    inputs: Inputs, loaded: Loaded, pods: Pods, wanted: list[Wanted], reference: str
) -> list[Subject]:
    """Empty if the reference is to a pod."""
    word, _, name = reference.rpartition("/")
    kinds = kinds_called(word)
    named = [each for each in wanted if each.workload in [f"{kind}/{name}" for kind in kinds]]
    namespaces = sorted({each.pod.namespace for each in named})
    if namespaces[1:] and inputs.namespace not in namespaces:
        raise UserError(
            f"the files hold {reference} in several namespaces: {_listed(namespaces)}. Choose one with -n"
        )
    if named:
        return _firsts([each for each in named if each.pod.namespace == inputs.namespace] or named)
    # A namespace may be called `job`.
    if not kinds or reference in pods:
        return []
    identities = {(kind, inputs.namespace, name) for kind in kinds}
    near = (pod for pod in pods.values() if pod.namespace == inputs.namespace)
    own = sorted(
        (pod for pod in near if identities & set(loaded.lineage.of_pod(pod))),
        key=lambda pod: figures.by_number(pod.key),
    )
    if not own:
        raise UserError(
            f"there is no pod of the {kinds[0]} {name!r} in the namespace {inputs.namespace!r}. "
            "If it exists, its events say why it makes none"
        )
    waiting = [pod for pod in own if not (pod.placed or pod.finished or pod.terminating)]
    note = f"{kinds[0]}/{name} has {figures.count(len(own), 'pod')}, with {len(waiting):,} waiting."
    firsts: dict[Hashable, PodRecord] = {}
    for pod in waiting or [min(own, key=lambda pod: pod.finished or pod.terminating)]:
        firsts.setdefault(_family(pod, name), pod)
    return [Subject(pod, [note]) for pod in firsts.values()]


def _family(pod: PodRecord, workload: str) -> Hashable:
    """The parts of one workload, such as a leader and its workers, may wait for different reasons."""
    selection = None if pod.daemon_set else pod.shape.selection_key
    return gang_key(pod) or (pod.namespace, workload, selection, *pod.shape.demand.requests.items())


def _firsts(wanted: list[Wanted]) -> list[Subject]:
    families: dict[Hashable, list[Wanted]] = {}
    for each in wanted:
        families.setdefault(_family(each.pod, each.workload), []).append(each)
    subjects = []
    for first, *rest in families.values():
        note = (
            f"It is the first of {len(rest) + 1:,} pods of {first.workload}. `loadline plan` places them all."
        )
        subjects.append(Subject(first.pod, [note] if rest and not gang_key(first.pod) else []))
    return subjects


def _pod(inputs: Inputs, pods: Pods, reference: str) -> PodRecord:
    namespace, name = inputs.split(reference)
    if pod := pods.get(f"{namespace}/{name}"):
        return pod
    # A wrong namespace, or a workload's name for a pod's, is the usual slip. Waiting pods are offered first.
    alike = [each for each in pods.values() if each.name == name or each.name.startswith(f"{name}-")]
    keys = [each.key for each in sorted(alike, key=lambda each: (each.placed or each.finished, each.key))]
    hint = f". Did you mean {_listed(keys)}?" if keys else ""
    raise UserError(f"there is no pod {name!r} in the namespace {namespace!r}{hint}")


def _listed(keys: list[str]) -> str:
    return ", ".join(keys[:_NAMED_IN_AN_ERROR]) + (", ..." if keys[_NAMED_IN_AN_ERROR:] else "")
