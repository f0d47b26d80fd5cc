"""Clusters whose capacity is exact, so that one pod lost or counted twice shows."""

import operator
import sys

from tests.deploy.installation import POLICY_CRD
from tests.faults.checker import assert_settles
from tests.support.devices import claim_template, device, device_class, option, resource_slice
from tests.support.objects import namespace, node, pod, policy
from tests.support.waiting import wait_until

SLOTS = 10
LICENCE = "example.com/licence"
DEVICE_KINDS = ("gpu", "share", "part")


def election(lease_duration, renew_deadline, namespace="default"):
    return (
        "--leader-elect",
        f"--leader-elect-namespace={namespace}",
        f"--leader-elect-lease-duration={lease_duration}s",
        f"--leader-elect-renew-deadline={renew_deadline}s",
        "--leader-elect-retry-period=500ms",
    )


def with_constant(module, name, value):
    """A `command` for Loadline, so that no test need wait for a long timeout."""
    patch = f"import {module} as patched; patched.{name}; patched.{name} = {value}"
    return sys.executable, "-c", f"{patch}; import scheduler.__main__"


def slotted_node(name, slots=SLOTS, **options):
    """It holds exactly `slots` pods from `unit`."""
    return node(name, cpu=f"{100 * slots}m", **options)


def unit(name, **options):
    return pod(name, cpu="100m", **options)


def units(count, prefix="p", **options):
    return [unit(f"{prefix}-{number}", **options) for number in range(count)]


def add_nodes(cluster, count):
    """Returns how many pods they hold."""
    cluster.create_all(slotted_node(f"n-{number}") for number in range(count))
    return count * SLOTS


def add_nodes_under_policy(cluster, count):
    """As `add_nodes`, but a different rule sets the size of each node, and shared limits hold some pods."""
    pools = {
        "plain": (1, {}),
        "dense": (2, {"podsPerCore": 5}),
        "reserved": (2, {"reserved": {"cpu": "1"}}),
        "limited": (2, {"maxLimitRatio": {"memory": 1.25}}),
    }
    cluster.install_crd(POLICY_CRD)
    cluster.create(namespace("team", {"budget": "team"}))
    cluster.create(
        policy(
            nodePools=[
                {"name": name, "nodeSelector": {"matchLabels": {"pool": name}}, **rules}
                for name, (_, rules) in pools.items()
            ],
            clusterResources={LICENCE: count},
            budgets=[
                {
                    "name": "team",
                    "namespaceSelector": {"matchLabels": {"budget": "team"}},
                    "requests": {"cpu": f"{100 * count}m"},
                }
            ],
        )
    )
    kinds = list(pools) * count
    cluster.create_all(
        node(f"n-{number}", cpu=pools[kind][0], memory="8Gi", labels={"pool": kind})
        for number, kind in enumerate(kinds[:count])
    )
    return count * SLOTS


def varied(name, number, one_in=8):
    """For `add_nodes_under_policy`. One pod in `one_in` wants a licence, and one is under the budget."""
    return unit(
        name,
        memory="1Mi",
        limits={"memory": "1Gi"},
        requests={LICENCE: 1} if number % one_in == 0 else None,
        namespace="team" if number % one_in == 1 else "default",
    )


def add_devices(cluster, count):
    """Nodes with room only for pods that ask for no CPU. The API server needs the gates for devices.

    For each of `DEVICE_KINDS` there is a class and a template, and a node has enough for four claims: four
    whole devices, one device in four shares, and four of six parts that draw on one counter.
    """
    parts = [device(f"part-{index}", draws={"card": {"cores": 1}}) for index in range(6)]
    shared = [device("whole", capacity={"memory": "40Gi"}, allowMultipleAllocations=True)]
    objects = []
    for kind in DEVICE_KINDS:
        objects += [device_class(kind, driver=f"{kind}.example.com"), claim_template(kind, one_of(kind))]
    for name in (f"d-{number}" for number in range(count)):
        objects += [
            node(name, cpu=0),
            resource_slice(name, 4),
            resource_slice(name, shared, driver="share.example.com"),
            resource_slice(name, parts, driver="part.example.com", counters={"card": {"cores": 4}}),
        ]
    cluster.create_all(objects)


def one_of(kind):
    return option(of=kind, capacity={"memory": "10Gi"} if kind == "share" else None)


def bound(cluster):
    return {name for name, placed in cluster.placements().items() if placed}


def is_leading(replica):
    return replica.metric("leader_election_master_status") == 1


def assert_sound(cluster, *replicas, **options):
    """The end of every scenario: the checker is content, and every replica is ready."""
    assert_settles(cluster.plane, **options)
    for replica in replicas:
        replica.wait_ready()


def assert_no_drift(replica):
    """Waits for a further audit of the pods and of the nodes, so the replica needs a short --audit-period."""

    def audits():
        done = [each for each in replica.metrics() if each.name == "loadline_cache_audits_total"]
        return [each.value for each in done if each.labels["resource"] in ("pods", "nodes")]

    before = audits()
    assert len(before) == 2
    wait_until(lambda: all(map(operator.gt, audits(), before)), "an audit", interval=0.5)
    assert replica.metric("loadline_cache_drift_total") == 0, replica.log()[-5000:]
