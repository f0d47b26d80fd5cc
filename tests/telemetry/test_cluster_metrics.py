"""The gauges of nodes past the policy, and of long waits."""

import random
import time
from datetime import UTC, datetime

import pytest

from scheduler.analysis.overview.breaches import past_policy
from scheduler.analysis.overview.objections import refused_pods
from scheduler.telemetry.wait_metrics import waits
from tests.support.engine import World
from tests.support.objects import gang_labels, node, pod, policy

DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}


@pytest.mark.parametrize("seed", range(30))
def test_the_nodes_past_the_policy_are_those_where_the_report_refuses_a_pod(seed):
    rng = random.Random(seed)
    rules = {
        "podsPerCore": 1,
        "reserved": {"cpu": "2"},
        "maxLimitRatio": {"memory": 0.5, "cpu": 1},
        "missingLimits": "Refuse",
    }
    pool = {name: rules[name] for name in rng.sample(sorted(rules), 2)}
    pool.setdefault("maxLimitRatio", {"memory": 9})
    nodes = [node(f"n{i}", labels={"pool": rng.choice("aab")}) for i in range(12)]
    pods = [
        pod(
            f"p{i}",
            rng.choice([None, "500m", "1"]),
            limits=rng.choice([{}, {"memory": "1Gi", "cpu": "1"}, {"memory": "3Gi", "cpu": "2"}]),
            node=f"n{rng.randrange(12)}",
            metadata=rng.choice([{}, DAEMON]),
        )
        for i in range(40)
    ]
    world = World(*nodes, *pods, policy(nodePools=[pool | {"nodeSelector": {"matchLabels": {"pool": "a"}}}]))
    past = {world.cluster.slots.names[slot] for slot in past_policy(world.cluster).nonzero()[0]}
    assert past == {each.node for each in refused_pods(world.engine)}


def aged(name, hours, **fields):
    created = datetime.fromtimestamp(time.time() - 3600 * hours, UTC)
    return pod(name, "99", metadata={"creationTimestamp": f"{created:%Y-%m-%dT%H:%M:%SZ}"}, **fields)


GATED = {"schedulingGates": [{"name": "queue"}]}
WAITS = {
    "nothing waits": ([], (0, 0, 0)),
    "the oldest pod": ([aged("new", 1), aged("old", 3)], (3, 0, 0)),
    "another scheduler's": ([aged("theirs", 3, scheduler="other")], (0, 0, 0)),
    "gated": ([aged("held", 3, **GATED)], (0, 0, 0)),
    "just let through its gates": ([aged("held", 3, **GATED), aged("held", 3)], (0, 0, 0)),
    "a gang that lacks members": ([aged("a", 2, labels=gang_labels("g", 2)), aged("lone", 1)], (1, 2, 1)),
    "an invalid gang": ([aged("a", 2, labels=gang_labels("g", "many"))], (0, 2, 1)),
    "the spare member of a gang that has started": (
        [pod("a", node="n", labels=gang_labels("g", 1)), aged("b", 2, labels=gang_labels("g", 1))],
        (2, 0, 0),
    ),
}


@pytest.mark.parametrize(("pods", "expected"), WAITS.values(), ids=WAITS)
def test_the_longest_waits(pods, expected):
    world = World(node("n"))
    world.now = time.monotonic()
    world.add(*pods)
    world.run()
    of_a_pod, of_a_gang, gangs = waits(world.engine)
    assert (round(of_a_pod / 3600), round(of_a_gang / 3600), gangs) == expected
