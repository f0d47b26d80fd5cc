"""A few hundred random decisions against the real kube-scheduler. `make parity` runs 10,000."""

import dataclasses
from contextlib import closing
from unittest import mock

import pytest

from scheduler.cache.disruption import DisruptionBudgets
from scheduler.engine.eviction import harm, search
from scheduler.engine.eviction.search import Search
from scheduler.engine.placement import evaluation, streak
from scheduler.rules.registry import DEFAULT_PROFILE
from scheduler.rules.rule import Scope
from tests.parity.comparison import differences
from tests.parity.findings import Findings, describe
from tests.parity.known_differences import explain
from tests.parity.random_cluster import REPLICAS, Scenario
from tests.parity.subject import Subject
from tests.parity.trial import Laboratory
from tests.support.objects import disruption_budget, node, pod

# Between them the first few stress every rule. Ties fall at random, so now and then it takes another.
SEEDS = (12, 26, 23, 7, 30, 38, 14, 24, 6, 19, 43, 27)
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
    "streak: a replica's nodes were ranked by the short cut",
    "preemption: preemptionPolicy Never",
    "preemption: several victims on a node",
    "preemption: a nominated pod took its node",
)

# kube-scheduler 1.34 has nothing like these.
OWN_RULES = (
    "Admissible",
    "Replacements",
    "NodeDeclaredFeatures",
    "LimitRisk",
    "Fragmentation",
    "DevicePacking",
)
# These clusters have no devices. test_devices.py has the faults for those.
UNPLANTED = (*OWN_RULES, "DynamicResources")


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


def _evicting_every_lesser_pod():
    original = Search.on

    def greedy(self, slot):
        found = original(self, slot)
        return found and found._replace(victims=sorted(self._removable_on(slot), key=harm.importance))

    return mock.patch.object(Search, "on", greedy)


PREEMPTION_FAULTS = {
    "no victims are ever confirmed": _replacing(Search, "confirms", lambda *_: False),
    "no pod is spared": _evicting_every_lesser_pod,
    "disruption budgets ignored": _replacing(DisruptionBudgets, "guarding", lambda *_: []),
    "start times ignored between victims": _replacing(
        search, "importance", lambda pod: (-pod.priority, pod.key)
    ),
    "the node with the oldest victim": _replacing(
        search, "started", lambda pod: [-ord(each) for each in harm.started(pod)]
    ),
    "the worst node for preemption": _replacing(
        harm.Candidate, "harm", property(lambda candidate: (-candidate.victims[0].priority,))
    ),
}
FAULTS = {
    **{
        f"no {rule.name} filter": _without_filter(rule.name)
        for rule in DEFAULT_PROFILE.filters
        if rule.scope is Scope.KUBERNETES and rule.name not in UNPLANTED
    },
    **{
        f"{rule.name} score one off": _one_point_off(rule.name)
        for rule in DEFAULT_PROFILE.scores
        if rule.name not in UNPLANTED
    },
    "nominations hold no room": _replacing(evaluation, "respect_holds", lambda *_: None),
    **PREEMPTION_FAULTS,
}


def _close_call():
    """Victims that differ only by start time and by a disruption budget, which chance seldom brings about."""
    guarded = {"app": "web"}
    placed = [
        pod(
            f"old{i}",
            2,
            node=f"n{i // 2}",
            labels=guarded if i > 3 else {},
            status={"startTime": f"202{i ^ 1}-01-01T00:00:00Z"},
        )
        for i in range(6)
    ]
    others = [*(node(f"n{i}") for i in range(3)), disruption_budget("web", 0, guarded)]
    return Scenario(others, placed, [], [pod("new", 2, priorityClassName="high")], {})


@pytest.fixture(scope="module")
def laboratory(module_cluster):
    return Laboratory(module_cluster)


@pytest.fixture(scope="module")
def run(laboratory):
    """The findings, the planted faults that they would have shown, and those that an excuse once hid."""
    findings, caught, excused = Findings(), set(), {}

    def plant_faults(subject, key, theirs):
        for name in FAULTS.keys() - caught | (PREEMPTION_FAULTS.keys() if theirs.message else set()):
            with FAULTS[name]():
                wrong = subject.answer(key)
                if not differences(wrong, theirs):
                    continue
                if excuses := explain(subject, key, wrong, theirs):
                    excused[name] = excuses
                else:
                    caught.add(name)

    for decision in laboratory.decisions(0, 1, plant_faults, _close_call()):
        findings.add(decision)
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
    return findings, caught, excused


def test_loadline_decides_as_kube_scheduler_does(run):
    findings, *_ = run
    assert not findings.unexplained, "\n".join(map(describe, findings.unexplained))
    assert findings.agreed > 0.85 * findings.decisions


@pytest.mark.parametrize("fault", FAULTS)
def test_the_comparison_would_catch(run, fault):
    _, caught, _ = run
    assert fault in caught


@pytest.mark.parametrize("fault", PREEMPTION_FAULTS)
def test_no_known_difference_ever_excuses(run, fault):
    *_, excused = run
    assert excused.get(fault) is None


def test_the_comparison_would_catch_a_streak_that_forgets_the_last_replica(laboratory):
    with mock.patch.object(streak._LocalAnswers, "count", lambda *_: True):
        decisions = (each for seed in SEEDS for each in laboratory.decisions(seed, REPLICAS))
        with closing(decisions):
            wrong = next(each for each in decisions if each.differences and not each.explanation)
    assert [aspect for aspect, _ in wrong.differences] == ["a streak's totals"]


@pytest.mark.parametrize("what", COVERAGE)
def test_the_decisions_cover(run, what):
    findings, *_ = run
    assert findings.exercised[what]
