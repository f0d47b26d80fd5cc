"""A few hundred random decisions against the real kube-scheduler. `make parity` runs 10,000."""

import dataclasses
from unittest import mock

import pytest

from scheduler.engine.eviction import preemption
from scheduler.engine.placement import evaluation
from scheduler.rules.registry import DEFAULT_PROFILE
from scheduler.rules.rule import Scope
from tests.parity.comparison import differences
from tests.parity.findings import Findings, describe
from tests.parity.known_differences import explain
from tests.parity.subject import Subject
from tests.parity.trial import Laboratory

# Between them the first few stress every rule. Ties fall at random, so now and then it takes another.
SEEDS = (9, 14, 28, 4, 21, 3, 16, 6, 12, 31)
DECISIONS_PER_CLUSTER = 90
AT_LEAST = 360
COVERAGE = (
    "filter: Insufficient cpu",
    "filter: Insufficient memory",
    "filter: Insufficient ephemeral-storage",
    "filter: Insufficient example.com/gpu",
    "filter: Insufficient hugepages-2Mi",
    "filter: Too many pods",
    "filter: node(s) didn't satisfy plugin(s) [NodeAffinity]",
    "filter: node(s) didn't match pod affinity rules",
    "filter: node(s) didn't match pod anti-affinity rules",
    "filter: node(s) didn't satisfy existing pods anti-affinity rules",
    "filter: node(s) didn't match pod topology spread constraints",
    "filter: node(s) didn't match pod topology spread constraints (missing required label)",
    "score: PodTopologySpread",
    "score: PodTopologySpread by default",
    "preemption: preemptionPolicy Never",
    "preemption: several victims on a node",
    "preemption: a nominated pod took its node",
)

# kube-scheduler 1.34 has nothing like these.
OWN_RULES = ("Admissible", "NodeDeclaredFeatures", "LimitRisk", "Fragmentation")


def _without_filter(name):
    return lambda: mock.patch.object(
        Subject, "profile", DEFAULT_PROFILE.with_filters(lambda rule: rule.name != name)
    )


def _one_point_off(name):
    def skewed(rule):
        def scores(attempt, feasible):
            right = rule.scores(attempt, feasible)
            # Only where the rule tells nodes apart, so that catching this shows that it did.
            varies = right is not None and not isinstance(right, int) and len(set(right[feasible])) > 1
            return right + 1 if varies else right

        return rule._replace(scores=scores)

    rules = [skewed(rule) if rule.name == name else rule for rule in DEFAULT_PROFILE.scores]
    return lambda: mock.patch.object(Subject, "profile", dataclasses.replace(DEFAULT_PROFILE, scores=rules))


def _replacing(owner, name, replacement):
    return lambda: mock.patch.object(owner, name, replacement)


FAULTS = {
    **{
        f"no {rule.name} filter": _without_filter(rule.name)
        for rule in DEFAULT_PROFILE.filters
        if rule.scope is Scope.KUBERNETES and rule.name not in OWN_RULES
    },
    **{
        f"{rule.name} score one off": _one_point_off(rule.name)
        for rule in DEFAULT_PROFILE.scores
        if rule.name not in OWN_RULES
    },
    "nominations hold no room": _replacing(evaluation.Evaluation, "_respect_holds", lambda _: None),
    "disruption budgets ignored": _replacing(preemption.Search, "_over_budget", lambda *_: set()),
    "start times ignored": _replacing(preemption, "_started", lambda _: ""),
    "the worst node for preemption": _replacing(
        preemption.Candidate, "harm", property(lambda candidate: (-candidate.victims[0].priority,))
    ),
}


@pytest.fixture(scope="module")
def run(module_cluster):
    """The findings, and the planted faults that they would have shown."""
    laboratory, findings, caught = Laboratory(module_cluster), Findings(), set()

    def plant_faults(theirs, ask_again):
        for name in FAULTS.keys() - caught:
            with FAULTS[name]():
                wrong = ask_again()
                if differences(wrong, theirs) and not explain(wrong, theirs, ask_again):
                    caught.add(name)

    for seed in SEEDS:
        for decision in laboratory.decisions(seed, DECISIONS_PER_CLUSTER, plant_faults):
            findings.add(decision)
        if (
            findings.decisions >= AT_LEAST
            and caught == FAULTS.keys()
            and findings.exercised.keys() >= set(COVERAGE)
        ):
            break
    print(findings.report())
    return findings, caught


def test_loadline_decides_as_kube_scheduler_does(run):
    findings, _ = run
    assert not findings.unexplained, "\n".join(map(describe, findings.unexplained))
    assert findings.agreed > 0.85 * findings.decisions


@pytest.mark.parametrize("fault", FAULTS)
def test_the_comparison_would_catch(run, fault):
    _, caught = run
    assert fault in caught


@pytest.mark.parametrize("what", COVERAGE)
def test_the_decisions_cover(run, what):
    findings, _ = run
    assert findings.exercised[what]
