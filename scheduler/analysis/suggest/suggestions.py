"""The smallest changes that make a pod or a gang fit.

Each starts as all the changes that might help. Those that the engine turns out not to need are dropped, and
the sizes that remain are raised as far as it allows. So the search knows no rule's arithmetic, and returns
only what the engine has accepted.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import msgspec

from scheduler.analysis.node_verdicts import Group
from scheduler.analysis.rehearsal import offline_engine, respecify, seeded, try_gang
from scheduler.analysis.shared_shortfalls import shortfalls
from scheduler.analysis.suggest.claims import FEWER_DEVICES, claim_edits, edited_claims
from scheduler.analysis.suggest.edits import RAISE, Edit, edits_for, raised_limits
from scheduler.analysis.suggest.rounding import rounded_down
from scheduler.analysis.suggest.sizes import Cap, added_limit, least_caps, removed_cpu_limit, step_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.store import CLAIM
from scheduler.engine.engine import Engine
from scheduler.model.pod import PodSpec
from scheduler.model.policy import MissingLimits
from scheduler.model.record import PodRecord
from scheduler.rules.devices import filter as devices
from scheduler.rules.policy import cpu_hardcap

Step = Edit | Cap

_MAX_GROUPS = 12
_MAX_SUGGESTIONS = 4
# Nobody needs to hear of the control plane's nodes when a toleration for others will do.
_MAX_EXTRA_COST = 1.45
# A trial of a gang places every member, so a large gang gets few trials.
_MAX_PLACEMENTS = 6_000
# A size whose search is cut short is still worth showing if it is at least this share of the best.
_NEAR_ENOUGH = 0.75


class Adjustment(msgspec.Struct):
    kind: str
    text: str


class Suggestion(msgspec.Struct, rename="camel"):
    text: str
    changes: list[Adjustment]
    node: str | None
    """Where the pod would then go. None for a gang."""
    node_count: int
    """How many nodes it would then fit, or a gang would use."""


def only_raises(suggestion: Suggestion) -> bool:
    return all(each.kind == RAISE for each in suggestion.changes)


class _OutOfTrials(Exception):
    pass


def for_pod(engine: Engine, pod: PodRecord, groups: list[Group]) -> list[Suggestion]:
    """Aims at the nearest node of each of the nearest groups."""
    cluster = engine.cluster

    def fits(steps: Sequence[Step], slot: int | None = None) -> bool:
        with _changed(engine, [pod], steps) as changed:
            evaluation = changed.evaluate(pod)
            return evaluation.fits if slot is None else bool(evaluation.feasible[slot])

    def suggestion(steps: list[Step]) -> Suggestion:
        with _changed(engine, [pod], steps) as changed:
            evaluation = changed.evaluate(pod)
            slot, count = evaluation.best_slot(seeded()), int(evaluation.feasible.sum())
        assert slot is not None
        return _suggestion(_described([pod], steps), cluster.slots.names[slot], count)

    found, caps, raises = [], _caps(cluster, [pod]), _raises(cluster, [pod], 1)
    for group in groups[:_MAX_GROUPS]:
        fits_there = partial(fits, slot=cluster.slots.index[group.nodes[0]])
        offers = [tuple(_edits(cluster, pod, group, relabel=each)) for each in (False, True)]
        # Fewer devices and other devices are two remedies, and either may do alone.
        offers += [tuple(each for each in offers[0] if each.kind != FEWER_DEVICES)]
        for edits in dict.fromkeys([*offers, *((*each, *raises) for each in offers)]):
            steps = [*caps, *edits]
            if fits_there(steps):
                found.append(_smallest(steps, fits_there))
    # What opens one node may open another, which asks for less.
    return [suggestion(steps) for steps in _best([_smallest(steps, fits) for steps in _best(found)])]


def for_gang(
    engine: Engine, members: list[PodRecord], need: int, blocked: PodRecord, groups: list[Group]
) -> list[Suggestion]:
    """Changes to all the members alike. `groups` are the refusals of the first member that does not fit."""
    cluster, placements, used = engine.cluster, 0, dict[tuple[Step, ...], int]()

    def fits(steps: Sequence[Step]) -> bool:
        nonlocal placements
        if tuple(steps) not in used:
            if placements >= _MAX_PLACEMENTS:
                raise _OutOfTrials
            with _changed(engine, members, steps) as changed:
                slots = try_gang(changed, members, need).slots
            placements += len(slots)
            used[tuple(steps)] = len(set(slots.values())) if len(slots) >= need else 0
        return used[tuple(steps)] > 0

    offered = (each for group in groups[:_MAX_GROUPS] for each in _edits(cluster, blocked, group))
    edits = sorted(dict.fromkeys(each for each in offered if not each.node), key=lambda each: -each.cost)
    caps, raises, found = _caps(cluster, members), _raises(cluster, members, need), []
    with suppress(_OutOfTrials):
        # Enough for the smallest members will do, if it is those that start.
        if (modest := _raises(cluster, members, need, largest=False)) and fits(modest):
            raises = modest
        # Edits made for different nodes can undo each other, so sizes also get a turn alone.
        for steps in dict.fromkeys([(*raises,), (*caps,), (*caps, *edits), (*caps, *edits, *raises)]):
            if steps and fits(steps):
                found.append(_smallest(steps, fits))
    return [
        _suggestion(_described(members, steps), None, used[tuple(steps)], of_gang=True)
        for steps in _best(found)
    ]


def lower_minimum(engine: Engine, members: list[PodRecord], fitting: int, started: int) -> list[Suggestion]:
    slots = try_gang(engine, members, fitting).slots if fitting else {}
    if not fitting or len(slots) < fitting:
        return []
    change = Adjustment("GangMinimum", f"lower the gang's minimum to {started + fitting}")
    return [_suggestion([change], None, len(set(slots.values())))]


def _caps(cluster: Cluster, pods: list[PodRecord]) -> list[Step]:
    bounded = {resource for pool in cluster.policy.node_pools for resource in pool.max_limit_ratio}
    return [each for each in least_caps(pods) if each.side == "requests" or each.resource in bounded]


def _raises(cluster: Cluster, pods: list[PodRecord], need: int, *, largest: bool = True) -> list[Edit]:
    return list(raised_limits(list(shortfalls(cluster, pods, need, largest=largest))))


def _edits(cluster: Cluster, pod: PodRecord, group: Group, *, relabel: bool = False) -> Iterator[Edit]:
    node = cluster.nodes.records[cluster.slots.index[group.nodes[0]]]
    yield from edits_for(pod, node, group.reasons, relabel=relabel)
    if devices.REASON in group.reasons:
        yield from claim_edits(cluster, pod, cluster.slots.index[node.name])
    if cpu_hardcap.REASON in group.reasons:
        yield removed_cpu_limit()
    strict = [each for each in cluster.policy.node_pools if each.missing_limits is MissingLimits.REFUSE]
    for resource in pod.demand.unbounded:
        if any(resource in each.max_limit_ratio for each in strict):
            yield added_limit(resource)


def _smallest(steps: Sequence[Step], fits: Callable[[Sequence[Step]], bool]) -> list[Step]:
    """`steps` are known to fit. The earlier a step, the sooner it is given up."""
    kept = list(steps)
    for step in steps:
        if fits(fewer := [each for each in kept if each is not step]):
            kept = fewer
    for index, cap in enumerate(kept):
        if isinstance(cap, Cap):
            kept[index] = _raised(kept[:index], cap, kept[index + 1 :], fits)
    return kept


def _raised(before: list[Step], cap: Cap, after: list[Step], fits: Callable[[Sequence[Step]], bool]) -> Cap:
    unit = step_of(cap.resource)
    low, high = cap.value // unit, -(-cap.largest // unit)
    try:
        while high - low > 1:
            middle = (low + high) // 2
            raised = cap._replace(value=rounded_down(cap.resource, middle * unit))
            low, high = (middle, high) if fits([*before, raised, *after]) else (low, middle)
    except _OutOfTrials:
        if low < high * _NEAR_ENOUGH:
            raise
    return cap._replace(value=rounded_down(cap.resource, low * unit))


def _best(found: list[list[Step]]) -> list[list[Step]]:
    """The cheapest first, without any that asks for all that an earlier one does."""
    best: list[list[Step]] = []
    for steps in sorted(found, key=_cost):
        if best and _cost(steps) > _cost(best[0]) + _MAX_EXTRA_COST:
            break
        if not any(all(_implied(each, steps) for each in earlier) for earlier in best):
            best.append(steps)
    return best[:_MAX_SUGGESTIONS]


def _cost(steps: list[Step]) -> float:
    return sum(each.cost for each in steps)


def _implied(step: Step, steps: list[Step]) -> bool:
    if isinstance(step, Cap):
        caps = [each for each in steps if isinstance(each, Cap)]
        return any(
            (each.side, each.resource) == (step.side, step.resource) and each.value <= step.value
            for each in caps
        )
    # The same change to another node is no new idea.
    edits = [each for each in steps if isinstance(each, Edit)]
    return step in edits or any(step.node and each.node and each.kind == step.kind for each in edits)


def _edited(spec: PodSpec, steps: Sequence[Step]) -> PodSpec:
    for step in steps:
        spec = step.of_spec(spec)
    return spec


@contextmanager
def _changed(engine: Engine, pods: list[PodRecord], steps: Sequence[Step]) -> Iterator[Engine]:
    cluster = engine.cluster
    specs = {shape: _edited(shape.spec, steps) for shape in {pod.shape for pod in pods}}
    if raised := dict(each.raises for each in steps if isinstance(each, Edit) and each.raises):
        profile = dataclasses.replace(engine.profile, raised=raised)
        engine = offline_engine(engine.scheduler_name, profile, cluster)
    with cluster.trial():
        for pod in pods:
            respecify(cluster, pod, specs[pod.shape])
        for step in steps:
            if isinstance(step, Edit) and step.node:
                cluster.put_node(
                    step.node, step.of_node(cluster.nodes.records[cluster.slots.index[step.node]])
                )
            if isinstance(step, Edit) and step.claim:
                claims = {each.key: each for pod in pods for each in edited_claims(cluster, pod, step)}
                for key, claim in claims.items():
                    cluster.put_device_object(
                        CLAIM, key, dataclasses.replace(claim, ask=step.of_ask(claim.ask))
                    )
        yield engine


def _described(pods: list[PodRecord], steps: list[Step]) -> list[Adjustment]:
    before = [shape.spec for shape in dict.fromkeys(pod.shape for pod in pods)]
    after = [_edited(spec, [each for each in steps if isinstance(each, Cap)]) for spec in before]
    return [
        Adjustment(each.kind, each.text(before, after) if isinstance(each, Cap) else each.text)
        # A limit that is taken from a request must come after the change to that request.
        for each in sorted(
            steps, key=lambda each: (each.kind != RAISE, each.kind == "Limit", isinstance(each, Cap))
        )
    ]


def _suggestion(
    changes: list[Adjustment], node: str | None, node_count: int, *, of_gang: bool = False
) -> Suggestion:
    texts = [each.text for each in changes]
    if of_gang and (of_policy := sum(each.kind == RAISE for each in changes)) < len(changes):
        texts[of_policy] = f"in every waiting member, {texts[of_policy]}"
    *others, last = texts
    text = f"{', '.join(others)}, and {last}" if others else last
    return Suggestion(text[0].upper() + text[1:], changes, node, node_count)
