"""Why a pod waits, or where it would go and why there: the engine's decision, spelt out as data."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec

from scheduler.analysis.caveats import on_reported_waits
from scheduler.analysis.explain import notes
from scheduler.analysis.explain.leaving import leaving
from scheduler.analysis.node_verdicts import Group, NodeVerdict, feasible_nodes, largest_first, refused_nodes
from scheduler.analysis.rehearsal import rehearsal, respecify, try_gang
from scheduler.analysis.requests import requests_of
from scheduler.analysis.shared_shortfalls import Shortfall, shortfalls
from scheduler.analysis.suggest import suggestions
from scheduler.analysis.suggest.suggestions import Suggestion
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import GangError, gang_key
from scheduler.engine.decisions import GATED, INVALID_GANG, WAITING_FOR_GANG, Bind, Evict, Wait
from scheduler.engine.engine import Engine
from scheduler.engine.gangs.arrangement import holds_lifted
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.figures import shortage
from scheduler.model.record import PodRecord
from scheduler.rules.policy.shared_limits import title

_NEAREST = 3


class Outcome(StrEnum):
    FITS = "Fits"
    PREEMPTS = "Preempts"
    WAITS = "Waits"
    GATED = "Gated"
    BOUND = "Bound"
    ENDED = "Ended"


class GangState(msgspec.Struct):
    name: str
    minimum: int | None
    started: int
    waiting: int
    requests: dict[str, int]
    """Of all its waiting members together."""
    fitting: int | None = None
    """How many of those waiting fit together. None unless the gang is ready to be tried."""
    blocked: str | None = None
    """The first member that does not fit beside those, in a gang that falls short."""
    groups: list[Group] = []
    """Why it does not."""


class Explanation(msgspec.Struct, rename="camel", kw_only=True):
    namespace: str
    name: str
    scheduler_name: str
    outcome: Outcome = Outcome.WAITS
    summary: str = ""
    """What follows the pod's name in a sentence."""
    node: str | None = None
    reason: str = ""
    message: str = ""
    """With `reason`, what `run` would write in the pod's `PodScheduled` condition."""
    reported: str = ""
    """What that condition says now."""
    contradicted: bool = False
    """Whether that says that it has no place, where this finds one."""
    caveats: list[str] = []
    notes: list[str] = []
    requests: dict[str, int] = {}
    gates: list[str] = []
    victims: list[str] = []
    leaving: bool = False
    evicted_for: list[str] = []
    gang: GangState | None = None
    groups: list[Group] = []
    nearest: list[str] = []
    suggestions: list[Suggestion] = []
    nodes: list[NodeVerdict] = []


def explain(engine: Engine, pod: PodRecord, caveats: Sequence[str] = ()) -> Explanation:
    """For any pod of the engine's cluster, as if it were the next to be decided. Changes nothing."""
    cluster = engine.cluster
    told = Explanation(
        namespace=pod.namespace,
        name=pod.name,
        scheduler_name=pod.scheduler_name,
        reported=pod.unscheduled.message if pod.unscheduled else "",
        requests=requests_of(cluster, [pod]),
        gates=[each.name for each in pod.shape.spec.scheduling_gates],
    )
    with cluster.trial():
        if pod.finished or (pod.terminating and not pod.placed):
            told.outcome, told.node = Outcome.ENDED, pod.bound_to or None
            state = f"has {pod.phase.lower()}" if pod.finished else "is being deleted"
            told.summary = f"{state}, and needs no node"
        elif pod.placed:
            _bound(engine, pod, told)
        else:
            _open_gates(cluster, pod)
            _waiting(engine, pod, told)
            if told.gates:
                _gated(told)
    has_place = told.outcome is Outcome.FITS or (bool(told.victims) and not pod.nominated_to)
    contradictions = on_reported_waits([pod]) if has_place else []
    told.contradicted = bool(contradictions)
    if told.outcome is not Outcome.ENDED:
        told.caveats = [*contradictions, *caveats]
    return told


def _bound(engine: Engine, pod: PodRecord, told: Explanation) -> None:
    cluster = engine.cluster
    told.outcome, told.node, told.gang = Outcome.BOUND, cluster.node_of(pod), _gang_state(cluster, pod)
    told.summary, told.leaving = f"is already bound to node {told.node}", pod.leaving
    if pod.leaving:
        told.summary, told.evicted_for = leaving(cluster, pod)
    with cluster.trial(without=[pod]):
        _fill_nodes(engine.evaluate(pod), told)
    own = next((each for each in told.nodes if each.name == told.node), None)
    if own is None:
        told.notes.append(f"There is no node {told.node}, so no kubelet will run the pod.")
        return
    if pod.phase == "Pending" and not pod.leaving:
        told.notes.append(
            "It is pending on its kubelet, not on a scheduler: its events tell of images, volumes and init "
            "containers."
        )
    if not own.feasible:
        told.notes.append(f"It would not be placed there now: {'; '.join(own.details)}.")


def _waiting(engine: Engine, pod: PodRecord, told: Explanation) -> None:
    cluster = engine.cluster
    told.gang = gang = _gang_state(cluster, pod)
    decision, victims = _rehearse(engine, pod)
    told.victims = [each.key for each in victims]
    if isinstance(decision, Bind):
        told.outcome, told.node = Outcome.FITS, decision.node
    else:
        told.reason, told.message = decision.reason, decision.message
    unready = told.reason in (INVALID_GANG, WAITING_FOR_GANG)
    if not isinstance(decision, Bind) and decision.nominated_to and not unready:
        told.outcome, told.node = Outcome.PREEMPTS, decision.nominated_to

    evaluation = engine.evaluate(pod)
    rejection = evaluation.rejection
    told.notes += notes.on_scheduler(evaluation, engine.scheduler_name, gated=bool(told.gates))
    told.notes += notes.on_devices(cluster, pod)
    if not isinstance(decision, Bind):
        told.notes += notes.on_refusal(evaluation.attempt, decision)
    need = max(gang.minimum - gang.started, 0) if gang and gang.minimum else 0
    together = _waiting_with(cluster, pod) if need else [pod]
    short = list(shortfalls(cluster, together, need or 1, largest=False))
    if gang and need and not unready:
        short += _with_its_gang(engine, pod, together, gang, need, told)
    else:
        groups = _fill_nodes(evaluation, told)
        if not (evaluation.fits or rejection or unready):
            told.suggestions = suggestions.for_pod(engine, pod, groups)
    told.summary = _summary(told, rejection[1].reason if rejection else "")
    if short and told.outcome is Outcome.WAITS:
        _name_shortfalls(told, short)


def _name_shortfalls(told: Explanation, short: list[Shortfall]) -> None:
    named = " and ".join(
        f"{title(budget, resource)} ({shortage(resource, need, limit - taken)})"
        for budget, resource, limit, taken, need in short
    )
    if any(map(suggestions.only_raises, told.suggestions)):
        with_gang = f"waits with gang {told.gang.name}, which " if told.gang and told.gang.blocked else ""
        told.summary = f"{with_gang}is held only by {named}"
    else:
        told.summary += f", and is also held by {named}"
    told.notes.append("More nodes would not be enough: that limit is the policy's, and spans all nodes.")


def _with_its_gang(
    engine: Engine, pod: PodRecord, members: list[PodRecord], gang: GangState, need: int, told: Explanation
) -> list[Shortfall]:
    """Returns what the pod is short of, if its gang starts without it."""
    cluster = engine.cluster
    slots = try_gang(engine, members, need).slots
    gang.fitting = len(slots)
    with holds_lifted(cluster, members):
        # In a gang that starts, a member meets the nodes as the members before it leave them.
        order = list(slots) if len(slots) >= need else []
        earlier = order[: order.index(pod)] if pod in order else order
        with cluster.trial():
            for each in earlier:
                cluster.place(each, slots[each])
            groups = _fill_nodes(engine.evaluate(pod), told)
            if order and pod not in slots:
                # A change to the pod would be one to its whole gang, which might then lie otherwise.
                told.suggestions = list(
                    filter(suggestions.only_raises, suggestions.for_pod(engine, pod, groups))
                )
                return list(shortfalls(cluster, [pod], 1, largest=False))
        if order:
            return []
        blocked = next(
            each for each in sorted(members, key=lambda each: each is not pod) if each not in slots
        )
        for each, slot in slots.items():
            cluster.place(each, slot)
        groups = refused_nodes(engine.evaluate(blocked)).groups
    gang.blocked, gang.groups = blocked.name, largest_first(groups)
    told.suggestions = [
        *suggestions.for_gang(engine, members, need, blocked, groups),
        *suggestions.lower_minimum(engine, members, len(slots), gang.started),
    ]
    return []


def _rehearse(engine: Engine, pod: PodRecord) -> tuple[Bind | Wait, list[PodRecord]]:
    """The decision that `run` would make, and its victims."""
    victims: list[PodRecord] = []
    with rehearsal(engine, _waiting_with(engine.cluster, pod)) as understudy:
        # A member that is left over when its gang starts is decided on the second turn.
        while True:
            decisions = understudy.decide_pod(pod)
            victims += [each.victim for each in decisions if isinstance(each, Evict)]
            for decision in decisions:
                if not isinstance(decision, Evict) and decision.pod is pod:
                    return decision, victims


def _waiting_with(cluster: Cluster, pod: PodRecord) -> list[PodRecord]:
    """The pods that its scheduler decides in one step with this one, itself included, in order of arrival."""
    gang = cluster.gangs.of(pod)
    if gang is None:
        return [pod]
    members = filter(gang.waiting.__contains__, cluster.pods.values())
    return [each for each in members if each.scheduler_name == pod.scheduler_name]


def _open_gates(cluster: Cluster, pod: PodRecord) -> None:
    """A gang's gates are taken to open together, as a queueing controller opens them."""
    key = gang_key(pod)
    peers = cluster.pods.values() if key and pod.gated else [pod]
    for each in [each for each in peers if each.gated and gang_key(each) == key and not each.terminating]:
        respecify(cluster, each, msgspec.structs.replace(each.shape.spec, scheduling_gates=()))


def _gated(told: Explanation) -> None:
    told.notes.insert(0, f"No scheduler looks at it until they are removed. Without them, it {told.summary}.")
    told.outcome, told.node, told.victims = Outcome.GATED, None, []
    told.summary = told.message = f"waits for its scheduling gates: {', '.join(told.gates)}"
    told.reason = GATED


def _fill_nodes(evaluation: Evaluation, told: Explanation) -> list[Group]:
    """Returns the groups with the nearest first."""
    refused = refused_nodes(evaluation)
    told.nodes = feasible_nodes(evaluation, told.node) + refused.nodes
    told.groups = largest_first(refused.groups)
    if not (evaluation.fits or evaluation.rejection):
        told.nearest = [each.name for each in refused.nodes[:_NEAREST]]
    return refused.groups


def _gang_state(cluster: Cluster, pod: PodRecord) -> GangState | None:
    gang = cluster.gangs.of(pod)
    if gang is None:
        return None
    try:
        minimum = cluster.gangs.minimum(gang)
    except GangError:
        minimum = None
    waiting = _waiting_with(cluster, pod)
    return GangState(
        gang.key, minimum, gang.started(minimum or 0), len(waiting), requests_of(cluster, waiting)
    )


def _summary(told: Explanation, rejection: str) -> str:
    total, fitting, gang = len(told.nodes), sum(each.feasible for each in told.nodes), told.gang
    if told.outcome is Outcome.FITS:
        if gang and gang.fitting is not None:
            return f"fits with its gang {gang.name}, and would go to node {told.node}"
        share = f"{fitting:,} of {total:,} nodes" if total > 1 else "the only node"
        return f"fits {share}, and would go to node {told.node}"
    if told.outcome is Outcome.PREEMPTS:
        if told.victims:
            return f"fits only by evicting pods of lower priority, and would go to node {told.node}"
        return f"waits for evicted pods to leave, and will then go to node {told.node}"
    if told.reason == INVALID_GANG:
        return f"cannot be placed: {told.message.rstrip('.')}"
    if rejection:
        return f"cannot be placed: {rejection.rstrip('.')}"
    if gang and gang.minimum and told.reason == WAITING_FOR_GANG:
        present = gang.started + gang.waiting
        return (
            f"waits for the rest of gang {gang.name}, which has {present:,} of its {gang.minimum:,} members"
        )
    if gang and gang.minimum and gang.fitting is not None:
        if not gang.blocked:
            return f"does not fit beside the {gang.fitting:,} that would start gang {gang.name}"
        need = gang.minimum - gang.started
        figures = f"{need:,} members must start together, and {gang.fitting:,} would fit"
        return f"waits with gang {gang.name}: {figures}"
    if total < 2:
        return "does not fit the only node" if total else "cannot be placed: there are no nodes"
    return f"fits none of the {total:,} nodes"
