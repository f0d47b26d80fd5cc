"""What must agree about a pod with devices, given that kube-scheduler tries pools and slices in any order."""

from functools import partial

from scheduler.engine.placement.evaluation import Evaluation
from scheduler.rules.devices.filter import NAME, checks
from tests.parity.devices.outcomes import (
    Outcome,
    in_each_order,
    outcome_on,
    verdict_on,
    written_by_kube_scheduler,
)
from tests.parity.subject import key_of

ERROR = f'running "{NAME}" filter plugin: '


def differences(subject, step, *, order_matters=False):
    """Pairs of an aspect and a description. In a sound search, the order decides only devices and errors."""
    cluster, key = subject.cluster, key_of(step.pod)
    pod, ours = cluster.pods[key], subject.answer(key)
    found = _unequal("feasible nodes", sorted(ours.feasible), step.feasible)
    errs = ours.message.startswith(ERROR) or step.message.startswith(ERROR)
    may_be_chance = errs or (order_matters and found)
    found += _unequal("message", ours.message, step.message)
    if found and not (
        may_be_chance and _is_possible(subject, pod, ours) and _is_possible(subject, pod, step)
    ):
        return found
    return _written_differences(cluster, pod, step)


def _written_differences(cluster, pod, step):
    if step.message:
        return []
    ours, theirs = outcome_on(cluster, pod, step.node), Outcome(written=written_by_kube_scheduler(step))
    if ours == theirs or all(
        each in in_each_order(outcome_on, cluster, pod, step.node) for each in (ours, theirs)
    ):
        return []
    own, other = ours.written or {}, theirs.written
    if own.keys() != other.keys():
        return _unequal(f"claims allocated on {step.node}", sorted(own), sorted(other))
    return [
        found
        for claim in own
        for aspect in own[claim]
        for found in _unequal(
            f"{aspect} of claim {claim} on {step.node}", own[claim][aspect], other[claim][aspect]
        )
    ]


def searched_nodes(subject, pod):
    """Those that pass every earlier filter, each with whether it reaches the pod's allocated claims."""
    cluster = subject.cluster
    earlier = Evaluation(cluster, pod, subject.profile.with_filters(lambda rule: rule.name != NAME))
    own = list(checks(subject.profile.attempt(cluster, pod)))
    if any(check.whole_pod for check in own):
        return {}
    return {
        node.name: not any(check.refused[slot] for check in own if check.stranded_by)
        for slot, node in cluster.nodes.records.items()
        if earlier.feasible[slot]
    }


def _is_possible(subject, pod, answer):
    """A search errs only if it meets the cause before a solution, and the first node to err is named."""
    nodes, verdicts = searched_nodes(subject, pod), partial(in_each_order, verdict_on, subject.cluster, pod)
    if answer.message.startswith(ERROR):
        return any(answer.message.removeprefix(ERROR) in verdicts(node) for node in nodes)
    return nodes.keys() >= set(answer.feasible) and all(
        any(
            isinstance(fits, bool) and (reaches and fits) == (node in answer.feasible)
            for fits in verdicts(node)
        )
        for node, reaches in nodes.items()
    )


def _unequal(aspect, own, other):
    return [(aspect, f"Loadline: {own}\nkube-scheduler: {other}")] if own != other else []
