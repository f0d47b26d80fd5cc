"""Reading kube-scheduler's calls: tables of good and bad bodies, and a seeded fuzz."""

import gc
import json
import random
import warnings

import msgspec
import pytest

from scheduler.extender.answers import BindError, Filtered
from scheduler.extender.evictions import Eviction
from scheduler.server.calls import BadCall
from scheduler.server.extender import wire
from tests.extender.desk import LIMITS, Desk, limited, theirs
from tests.support.objects import node

POD = {"metadata": {"name": "p"}, "spec": {"containers": [{"resources": {"limits": {"cpu": "2"}}}]}}


def body(**fields):
    return json.dumps(fields).encode()


def read_nodes_call(text):
    return wire.outline_nodes_call(text)()


def read_preempt_call(text):
    return wire.outline_preempt_call(text)()


@pytest.mark.parametrize("spell", [str, str.lower, str.upper])
def test_keys_are_read_in_any_case(spell):
    def spelt(value):
        if isinstance(value, dict):
            return {
                key if key in ("cpu", "Node-A") else spell(key): spelt(each) for key, each in value.items()
            }
        return list(map(spelt, value)) if isinstance(value, list) else value

    def call(read, **fields):
        return read(body(**spelt(fields)))

    named = call(read_nodes_call, Pod=POD, Nodes=None, NodeNames=["a"])
    assert (named.pod.key, named.pod.uid, named.names, named.whole) == ("default/p", "", ["a"], None)
    assert named.pod.demand.requests["cpu"] == 2000
    assert call(read_nodes_call, Pod=POD, Nodes={"items": [{"metadata": {"name": "a"}}]}).names == ["a"]
    for field, victim in (("MetaVictims", {"UID": "u"}), ("Victims", {"metadata": {"uid": "u"}})):
        victims = {f"NodeNameTo{field}": {"Node-A": {"Pods": [victim], "NumPDBViolations": 2}}}
        assert call(read_preempt_call, Pod=POD, **victims).proposed == {"Node-A": Eviction(["u"], 2)}
    assert call(wire.read_bind_call, PodName="p", PodNamespace="n", PodUID="u", Node="a") == ("n/p", "u", "a")


def test_whole_nodes_come_back_byte_for_byte():
    kept = b'{ "metadata": {"name": "a"}, "future": [1.10, 1e400, "\\u003c"] }'
    call = read_nodes_call(b'{"Pod": {}, "Nodes": {"items": [{"metadata": {"name": "b"}}, %b]}}' % kept)
    reply = msgspec.json.encode(wire.filter_reply(call, Filtered([1], {}, {"b": "no"})))
    assert b'"Nodes":{"items":[%b]},"NodeNames":null' % kept in reply


@pytest.mark.parametrize("nodes", [{"NodeNames": []}, {"Nodes": {}}, {"Nodes": {"items": None}}])
def test_no_nodes_is_not_an_error(nodes):
    assert read_nodes_call(body(Pod=POD, **nodes)).names == []


def with_spec(**spec):
    return body(Pod={"spec": spec}, NodeNames=[])


NODES, PREEMPT, BIND = read_nodes_call, read_preempt_call, wire.read_bind_call
BAD = {
    "empty": (NODES, b"", 400, "not valid JSON"),
    "cut short": (NODES, b'{"Pod": {', 400, "not valid JSON"),
    "not UTF-8": (NODES, b'{"Pod": {}, "NodeNames": ["\xff"]}', 400, "NodeNames is not valid JSON"),
    "an array": (NODES, b"[]", 400, "Expected `object`"),
    "deep": (NODES, b'{"Pod": ' + b"[" * 100_000, 400, "nested too deeply"),
    "no pod": (NODES, body(Pod=None, NodeNames=[]), 400, "no Pod"),
    "no nodes": (NODES, body(Pod=POD), 400, "neither NodeNames nor Nodes"),
    "a number for a name": (NODES, body(Pod=POD, NodeNames=[1]), 400, "NodeNames has the wrong type"),
    "a nameless node": (NODES, body(Pod=POD, Nodes={"items": [{}]}), 400, r"items\[0\].metadata is missing"),
    "a wrong type in the pod": (NODES, with_spec(containers="x"), 400, r"\$.spec.containers"),
    "a bad quantity": (NODES, with_spec(overhead={"cpu": "lots"}), 400, "lots"),
    "a huge skew": (NODES, with_spec(topologySpreadConstraints=[{"maxSkew": 2**31}]), 400, "out of range"),
    "too many names": (NODES, body(Pod=POD, NodeNames=["n"] * 20_001), 413, "more than 20000"),
    "too many nodes": (NODES, body(Pod=POD, Nodes={"items": [{}] * 20_001}), 413, "more than 20000"),
    "too many keys": (NODES, body(**dict.fromkeys(map(str, range(1001)))), 413, "more than 1000"),
    "too many victims": (
        PREEMPT,
        body(Pod=POD, NodeNameToVictims={"n": {"Pods": [{}] * 500_000}}),
        413,
        "in all",
    ),
    "no victims": (PREEMPT, body(Pod=POD), 400, "neither NodeNameToMetaVictims"),
    "a victim with no UID": (
        PREEMPT,
        body(Pod=POD, NodeNameToMetaVictims={"n": {"Pods": [{}]}}),
        400,
        "UID is",
    ),
    "a bind with no UID": (BIND, body(PodName="p", PodNamespace="n", Node="a"), 400, "PodUID is missing"),
    "a list for a namespace": (BIND, body(PodNamespace=[]), 400, "PodNamespace has the wrong type"),
}


@pytest.mark.parametrize(("read", "text", "status", "cause"), BAD.values(), ids=BAD)
def test_a_bad_body_names_its_cause(read, text, status, cause):
    with pytest.raises(BadCall, match=cause) as raised:
        read(text)
    assert raised.value.status == status


@pytest.mark.parametrize("spec", [{"tolerations": [{}] * 20_000}, {"hostname": "x" * wire.MAX_POD_BYTES}])
def test_an_oversized_pod_is_no_error(spec):
    assert isinstance(NODES(with_spec(**spec)).pod, wire.OversizedPod)


ODD = [
    None,
    True,
    0,
    -1,
    2**31 - 1,
    -(2**31),
    2**63,
    2**70,
    0.5,
    1e308,
    "",
    "a",
    "In",
    "-1",
    "9" * 40,
    "1e999",
    "\ud800",
    [],
    {},
]
SELECTOR = {
    "matchLabels": {"app": "web"},
    "matchExpressions": [{"key": "k", "operator": "NotIn", "values": ["v"]}],
}
PEERS = {"labelSelector": SELECTOR, "topologyKey": "kubernetes.io/hostname"}
TERM = {"matchExpressions": [{"key": "size", "operator": "Lt", "values": ["5"]}]}
RICH_POD = limited(
    "p",
    "6Gi",
    cpu="1",
    priority=10,
    labels={"app": "web"},
    ports=[{"containerPort": 80, "hostPort": 80}],
    overhead={"cpu": "10m"},
    tolerations=[{"key": "k", "operator": "Exists"}],
    volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}],
    topologySpreadConstraints=[
        PEERS | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "minDomains": 1},
        PEERS | {"maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway"},
    ],
    affinity={
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": TERM}]
        },
        "podAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5, "podAffinityTerm": PEERS}]
        },
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [PEERS | {"namespaces": ["x"]}]
        },
    },
)
VICTIMS = {"a": {"Pods": [{"UID": "uid-old"}], "NumPDBViolations": 0}}
SEEDS = [
    (NODES, {"Pod": RICH_POD, "NodeNames": ["a", "b"]}),
    (NODES, {"Pod": RICH_POD, "Nodes": {"items": [{"metadata": {"name": "b"}}]}}),
    (PREEMPT, {"Pod": RICH_POD, "NodeNameToMetaVictims": VICTIMS}),
    (BIND, {"PodName": "q", "PodNamespace": "default", "PodUID": "uid-q", "Node": "a"}),
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutated(rng, document):
    document = json.loads(json.dumps(document))
    holder, key = rng.choice(list(places(document)))
    roll = rng.random()
    if roll < 0.15:
        del holder[key]
    elif roll < 0.25:
        holder[key] = "NESTED"
    elif roll < 0.85:
        alike = [each for each in ODD if type(each) is type(holder[key])]
        holder[key] = rng.choice(rng.choice([ODD, alike or ODD]))
    depth = rng.choice([3, 300, 700, 3000])
    text = bytearray(json.dumps(document).replace('"NESTED"', '{"a":' * depth + "1" + "}" * depth).encode())
    if roll >= 0.85:
        start = rng.randrange(len(text))
        text[start : start + rng.choice([0, 1, 9, len(text)])] = rng.randbytes(rng.randrange(3))
    return text


def answer(desk, call):
    extender = desk.extender
    if isinstance(call, wire.BindCall):
        try:
            desk.engine.not_bound(extender.assume(*call).pod, refused=True)
        except BindError as error:
            return str(error)
        return ""
    if isinstance(call, wire.PreemptCall):
        kept = extender.preempt(*call)
        assert kept.keys() <= call.proposed.keys()
        return wire.preempt_reply(kept)
    filtered, scores = extender.filter(call.pod, call.names), extender.prioritize(call.pod, call.names)
    judged = [call.names[each] for each in filtered.passed] + [*filtered.failed, *filtered.unresolvable]
    assert sorted(set(call.names)) == sorted(set(judged))
    assert all(0 <= score <= 10 for score in scores)
    return wire.filter_reply(call, filtered), wire.prioritize_reply(call, scores)


@pytest.fixture(scope="module", autouse=True)
def no_earlier_garbage():
    """A socket that another file left open would warn when collected, and fail the test below."""
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_any_body_is_answered_or_refused_and_leaves_the_cache_as_it_was(seed):
    rng, outcomes = random.Random(seed), {"answered": 0, "refused": 0}
    old = limited("old", "4Gi", node="a", labels={"app": "web"})
    desk = Desk(node("a"), node("b", labels={"size": "1"}), LIMITS, old, theirs("q"))

    def counts():
        return [
            each[name].tolist()
            for each in (desk.cluster.requested, desk.cluster.limits)
            for name in ("cpu", "memory", "pods")
        ]

    before = counts()
    for _ in range(600):
        read, document = rng.choice(SEEDS)
        desk.now += 1
        try:
            call = read(mutated(rng, document))
        except BadCall as error:
            assert error.status in (400, 413)
            msgspec.json.encode(str(error))
            outcomes["refused"] += 1
        else:
            msgspec.json.encode(answer(desk, call))
            outcomes["answered"] += 1
    assert min(outcomes.values()) > 100, outcomes
    assert counts() == before
