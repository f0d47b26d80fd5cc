"""The guard's verdicts and counts, with no server."""

import random

import pytest

from scheduler.engine.counts import (
    COUNT_SECONDS,
    FORGIVEN_AFTER_SECONDS,
    MOST_COUNTS_AT_ONCE,
    SECONDS_A_POD,
    SHORT_COUNT_SECONDS,
)
from scheduler.engine.decisions import Evict
from scheduler.engine.recent import RECENT_SECONDS
from scheduler.extender.evictions import Eviction
from scheduler.guard.verdicts import MOST_REFUSALS_IN_ALL, Binding, Guard, NodeNow
from tests.extender.desk import LIMITS, Desk, limited, theirs
from tests.support.fingerprint import fingerprint
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, gang_labels, node, pod, policy

WEB = {"app": "web"}
PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
ON_N = {"nodeSelector": {HOSTNAME: "n"}}
ON_TWIN = {"nodeSelector": {HOSTNAME: "twin"}}
TAINT = {"taints": [{"key": "closed", "effect": "NoSchedule"}]}


def repelling(key):
    return {
        "affinity": {
            "podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": WEB}}]}
        }
    }


SPREAD = {
    "labels": WEB,
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": WEB},
        }
    ],
}


class Gate(Desk):
    """Has the nodes `n` and `twin` in one zone, and `far` in another, of 4 CPUs each."""

    def __init__(self, *objects):
        zones = {"n": "a", "twin": "a", "far": "b"}
        super().__init__(*(node(name, labels={ZONE: zone}) for name, zone in zones.items()), *objects)
        self.guard = Guard(self.engine, self.extender.asked_about, lambda: self.now)
        self.run()

    def review(self, name, on="n", gone=(), **options):
        """`gone` are the pods that the API server no longer has, should it be asked."""
        binding, slot = Binding(self.pod(name), on, **options), self.cluster.nodes.slot_of(on)
        now = NodeNow(self.cluster.nodes.records.get(slot), [self.pod(each) for each in gone])
        return self.guard.review(binding) or self.guard.review(binding, now)

    def counted(self):
        return sorted((each.stand_in.name, each.node) for each in self.engine.counts)


# The objects, the verdict on binding `p` to `n`, a part of its message, and whether it is counted.
CASES = {
    "it fits beside Loadline's": ([pod("own", "2", **ON_N), theirs("p", "2")], "admitted", "", True),
    "Loadline took the room": (
        [pod("own", "3", **ON_N), theirs("p", "2")],
        "collision",
        "default/own: Insufficient cpu",
        False,
    ),
    "Loadline took the port": (
        [pod("own", **ON_N, **PORT), theirs("p", **PORT)],
        "collision",
        "free ports",
        False,
    ),
    "it repels Loadline's pod in the zone": (
        [pod("own", labels=WEB, **ON_TWIN), theirs("p", **repelling(ZONE))],
        "collision",
        "anti-affinity",
        False,
    ),
    "Loadline's pod in the zone repels it": (
        [pod("own", **repelling(ZONE), **ON_TWIN), theirs("p", labels=WEB)],
        "collision",
        "existing pods",
        False,
    ),
    "it repels only by host": (
        [pod("own", labels=WEB, **ON_TWIN), theirs("p", **repelling(HOSTNAME))],
        "admitted",
        "",
        True,
    ),
    "Loadline skewed the zones": (
        [pod("own", labels=WEB, **ON_TWIN), theirs("p", **SPREAD)],
        "collision",
        "topology spread",
        False,
    ),
    "its own scheduler skewed them": (
        [theirs("other", labels=WEB, node="twin"), theirs("p", **SPREAD)],
        "admitted",
        "",
        True,
    ),
    "others took the room": ([theirs("other", "3", node="n"), theirs("p", "2")], "admitted", "", False),
    "it would not fit anyway": (
        [theirs("other", "3", node="n"), pod("own", "1", **ON_N), theirs("p", "2")],
        "admitted",
        "",
        False,
    ),
    "it ignores a taint": ([node("n", **TAINT), theirs("p")], "admitted", "", False),
    "it ignores a taint and collides": (
        [node("n", **TAINT), pod("own", "3", tolerations=[{"operator": "Exists"}], **ON_N), theirs("p", "2")],
        "collision",
        "cpu",
        False,
    ),
    "it has a device claim": (
        [theirs("p", resourceClaims=[{"name": "a", "resourceClaimName": "a"}])],
        "admitted",
        "",
        True,
    ),
    "it wants what no node lists": ([theirs("p", requests={"example.com/x": 1})], "admitted", "", True),
    "the policy is not its concern": ([LIMITS, limited("p", "99Gi")], "admitted", "", True),
    "it is bound already": ([pod("own", "3", **ON_N), theirs("p", "2", node="far")], "admitted", "", False),
    "it is gated": ([theirs("p", schedulingGates=[{"name": "a"}])], "admitted", "", False),
    "it is Loadline's own binding": ([pod("p", "4", **ON_N)], "admitted", "", False),
}


@pytest.mark.parametrize(("objects", "result", "words", "is_counted"), CASES.values(), ids=CASES)
def test_a_verdict(objects, result, words, is_counted):
    gate = Gate(*objects)
    before = fingerprint(gate.cluster)
    assert gate.review("p", dry_run=True).result == result
    assert fingerprint(gate.cluster) == before
    verdict = gate.review("p")
    assert (verdict.result, words in verdict.refusal, bool(words)) == (result, True, bool(verdict.refusal))
    assert gate.counted() == [("p", "n")] * is_counted


def test_a_pod_of_loadlines_counts_until_a_minute_after_it_is_bound():
    gate = Gate(pod("own", "3", **ON_N), theirs("p", "2"))
    gate.now += 10 * RECENT_SECONDS
    assert gate.review("p", dry_run=True).result == "collision"
    gate.add(pod("own", "3", node="n", **ON_N))
    gate.now += RECENT_SECONDS - 1
    assert gate.review("p", dry_run=True).result == "collision"
    gate.now += 1
    assert gate.review("p").result == "admitted"


@pytest.mark.parametrize(
    ("scheduler", "bound_at", "result"),
    [
        ("loadline", "10:00:00", "collision"),
        ("loadline", "09:59:59", "admitted"),
        ("other", "10:00:00", "admitted"),
    ],
)
def test_a_binding_that_was_long_under_way_collides_with_all_placed_since_its_pod_came(
    scheduler, bound_at, result
):
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": f"2026-01-01T{bound_at}Z"}
    waiting = theirs("p", "2")
    waiting["metadata"]["creationTimestamp"] = "2026-01-01T10:00:00Z"
    gate = Gate(pod("own", "3", node="n", scheduler=scheduler, status={"conditions": [scheduled]}), waiting)
    assert gate.review("p").result == result


def test_a_disagreement_ends_though_loadlines_pods_keep_changing():
    gate, results = Gate(theirs("p", "2")), []
    for _ in range(MOST_REFUSALS_IN_ALL + 1):
        gate.remove("own").add(pod("own", "3", **ON_N)).run(10)
        results.append(gate.review("p").result)
    assert results == ["collision"] * MOST_REFUSALS_IN_ALL + ["disagreement"]


def test_a_count_attracts_nobody_until_it_comes_true():
    near = {"affinity": {"podAffinity": repelling(HOSTNAME)["affinity"]["podAntiAffinity"]}}
    gate = Gate(theirs("p", labels=WEB), pod("victim", "3", node="n"))
    gate.review("p")
    assert gate.add(pod("small", **near), pod("urgent", "4", priority=9, **near)).run() == {}
    assert gate.evicted == []
    assert gate.add(theirs("p", labels=WEB, node="n")).run() == {"small": "n"}
    assert gate.evicted == ["victim"]


def test_the_guard_passes_the_preemptors_that_the_extender_passes():
    twins = [limited(name, "6Gi", status={"nominatedNodeName": "n"}) for name in "pq"]
    gate = Gate(LIMITS, *twins)
    assert gate.passing(twins[0], "n") == ["n"]
    assert [gate.review(name, enforced=True).result for name in "pq"] == ["admitted", "policy"]


def test_a_standby_knows_the_leaders_pods_from_its_watch():
    gate = Gate(theirs("p", "2")).add(pod("own", "3")).add(pod("own", "3", node="n"))
    assert gate.review("p").result == "collision"


def test_three_refusals_for_the_same_pods_are_a_disagreement():
    gate = Gate(pod("own", "3", **ON_N), pod("second", "3", **ON_TWIN), theirs("p", "2"))
    assert [gate.review("p", on).result for on in ("n", "twin") * 3] == ["collision"] * 6
    gate.add(pod("newer", "1", **ON_N)).run()
    assert [gate.review("p").result for _ in range(3)] == ["collision"] * 3
    verdict = gate.review("p")
    assert (verdict.result, {each.name for each in verdict.displaced}) == ("disagreement", {"own", "newer"})
    assert gate.counted() == [("p", "n")]


def test_a_cache_that_is_behind_hides_neither_room_nor_a_collision():
    objects = [theirs("old", "3", node="n"), pod("own", "1", **ON_N), theirs("p", "3"), theirs("large", "4")]
    gate = Gate(*objects)
    assert gate.review("large", gone=["old"]).result == "collision"
    assert gate.review("p", gone=["old"]).result == "admitted"
    assert gate.remove("old").add(pod("next", "1", **ON_N)).run() == {}


def test_a_node_that_is_not_known_yet_arrives_with_its_counts():
    gate = Gate(theirs("p", "3"), pod("own", "2", nodeSelector={HOSTNAME: "new"}))
    record = Gate(node("new")).cluster.nodes.records[3]
    assert gate.guard.review(Binding(gate.pod("p"), "new")) is None
    assert gate.guard.review(Binding(gate.pod("p"), "new"), NodeNow(record, [])).result == "admitted"
    assert gate.cluster.nodes.slot_of("new") is None
    assert gate.add(node("new")).run() == {}


def test_a_count_that_may_be_forged_hides_no_collision():
    gate = Gate(pod("own", "1", **ON_N), theirs("forged", "3"), theirs("p", "4"))
    gate.review("forged")
    assert gate.review("p").result == "collision"


@pytest.mark.parametrize("why", ["asked about", "enforced"])
def test_a_pod_is_held_to_the_policy_for_good_and_with_the_counts(why):
    gate, options = (
        Gate(LIMITS, limited("first", "5Gi"), limited("p", "5Gi")),
        {"enforced": why == "enforced"},
    )
    if why == "asked about":
        gate.passing(limited("p", "5Gi"), "n")
    assert gate.review("p", dry_run=True, **options).result == "admitted"
    gate.review("first")
    assert {gate.review("p", **options).result for _ in range(5)} == {"policy"}
    assert "no node" in gate.review("p", "ghost", **options).refusal
    assert [gate.review("p", "far", **options).result for _ in range(2)] == ["admitted"] * 2


def test_one_pods_counts_are_capped_and_never_shortened():
    others = [f"other-{number}" for number in range(MOST_COUNTS_AT_ONCE)]
    gate = Gate(theirs("p", "1"), *map(node, others))
    results = [gate.review("p", on).result for on in ("n", *others, "n")]
    assert results == ["admitted"] * MOST_COUNTS_AT_ONCE + ["unjudged", "admitted"]
    assert len(gate.counted()) == MOST_COUNTS_AT_ONCE
    gate.now += SHORT_COUNT_SECONDS
    assert [each.node for each in gate.engine.counts.overdue()] == others[2:-1]
    gate.now += COUNT_SECONDS - SHORT_COUNT_SECONDS - 1
    assert "n" not in [each.node for each in gate.engine.counts.overdue()]

    gate, began = Gate(theirs("p", "1")), None
    while not gate.engine.counts.overdue():
        began = began or gate.now
        gate.review("p")
        gate.now += 1
    assert gate.now - began == pytest.approx(SECONDS_A_POD, abs=1)
    gate.engine.counts.end(*gate.engine.counts.overdue())
    gate.review("p")
    assert gate.counted() == []
    gate.now += FORGIVEN_AFTER_SECONDS
    gate.review("p")
    assert gate.counted() == [("p", "n")]


def test_a_count_that_comes_true_wakes_nobody_and_one_that_does_not_frees_its_room():
    gate = Gate(theirs("p", "4"), theirs("q", "4"))
    gate.review("p")
    gate.review("q", "twin")
    gate.add(pod("a", "4", **ON_N), pod("b", "4", **ON_TWIN)).run()
    gate.add(theirs("p", "4", node="n"))
    assert gate.decide() is None
    assert gate.add(theirs("q", "4", node="far")).run() == {"b": "twin"}


FULL = [pod(f"victim-{name}", "4", node=name) for name in ("twin", "far")]
URGENT = {"priority": 9}
EVICTIONS = {
    "it would fit": ([pod("victim", "1", node="n"), *FULL], [pod("u", "2", **URGENT, **ON_N)], True),
    "it would fit elsewhere": (FULL, [pod("u", "4", **URGENT)], True),
    "fewer would do": (
        [pod(name, "1", node="n") for name in "ab"] + FULL,
        [pod("u", "2", **URGENT, **ON_N)],
        True,
    ),
    "a gang": (FULL, [pod(name, "4", labels=gang_labels("g", 2), **URGENT) for name in "uv"], True),
    "it is needed anyway": (FULL, [pod("u", "4", **URGENT, **ON_TWIN)], False),
}


@pytest.mark.parametrize(("placed", "urgent", "awaits"), EVICTIONS.values(), ids=EVICTIONS)
def test_an_eviction_awaits_the_counts_that_it_rests_on(placed, urgent, awaits):
    gate = Gate(*placed, policy(preemption="All"), theirs("p", "2"))
    gate.review("p")
    evictions = [each for each in gate.add(*urgent).decide() if isinstance(each, Evict)]
    assert evictions and "p" not in {each.victim.name for each in evictions}
    assert {each.awaits for each in evictions} == {tuple(gate.engine.counts) * awaits}


def test_the_extender_adds_no_victim_for_a_count():
    gate = Gate(theirs("a", "1", node="n"), theirs("b", "1", node="n"), theirs("p", "2"))
    gate.review("p")
    assert gate.preempt(theirs("u", "3", priority=9), {"n": Eviction(["uid-a"])})["n"].uids == ["uid-a"]


@pytest.mark.parametrize(("priority", "placed"), [(9, {}), (10, {"own": "n"})])
def test_another_schedulers_nomination_is_a_hold(priority, placed):
    nominated = theirs("p", "4", priority=9, status={"nominatedNodeName": "n"})
    gate = Gate(nominated).remove("n", "Node").add(node("n"), pod("own", "4", priority=priority, **ON_N))
    assert gate.run() == placed
    assert placed | gate.add(theirs("p", "4", priority=9)).run() == {"own": "n"}


def test_loadline_never_takes_on_a_pod_whose_nomination_it_overrides():
    gate = Gate(pod("victim", "4", node="n"), theirs("p", "4", priority=5, status={"nominatedNodeName": "n"}))
    gate.add(pod("u", "4", priority=9, **ON_N)).run()
    assert gate.finish_evictions().run() == {"u": "n"}


@pytest.mark.parametrize("seed", range(30))
def test_no_order_of_events_overfills_a_node_or_leaks_a_count(seed):
    """The other scheduler sees only what has landed, and Loadline's watch may be far behind."""

    def used(name, pods):
        return sum(cpu for cpu, on in pods.values() if on == name)

    def land(name):
        cpu, on = landed[name] = flying.pop(name)
        unseen.append(lambda: gate.add((pod if name.startswith("own") else theirs)(name, cpu, node=on)))
        assert used(on, landed) <= 4

    rng, gate, nodes = random.Random(seed), Gate(), ["n", "twin", "far"]
    landed, flying, unseen = {}, {}, []
    for number in range(300):
        cpu, on, move = rng.randint(1, 3), rng.choice(nodes), rng.randrange(6)
        known = landed | {name: each for name, each in flying.items() if not name.startswith("own")}
        if move == 0 and len(gate.engine.queue.entries) < 5:
            gate.add(pod(f"own-{number}", cpu))
        elif move == 1 and used(on, known) + cpu <= 4:
            gone = [
                each.name for each in gate.cluster.pods.values() if each.bound_to and each.name not in landed
            ]
            if not gate.add(theirs(name := f"p-{number}", cpu)).review(name, on, gone).refusal:
                flying[name] = cpu, on
        elif move == 2 and flying:
            land(rng.choice(sorted(flying)))
        elif move == 3 and landed:
            del landed[name := rng.choice(sorted(landed))]
            unseen.append(lambda name=name: gate.remove(name))
        elif move > 3 and unseen:
            unseen.pop(0)()
        for name, on in gate.run(0.01).items():
            flying[name] = gate.pod(name).demand.requests["cpu"] // 1000, on
    for name in sorted(flying):
        land(name)
    for event in unseen:
        event()
    assert gate.counted() == []
    assert sum(map(len, gate.cluster.pods_on.values())) == len(landed)
