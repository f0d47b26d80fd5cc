"""On random clusters: explain agrees with the engine, changes nothing, and its advice works as written."""

import copy
import random
import re
from collections import Counter

import pytest

from scheduler.analysis.explain.explanation import explain
from scheduler.engine.decisions import Bind, Evict
from scheduler.model.quantity import amount, to_quantity
from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, container, node, pod, policy
from tests.support.storage import claim, host, storage_class, user, volume

GANG, MINIMUM = "pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io/min-available"
GPU = "example.com/gpu"
SEEDS = range(120)


def scene(seed):
    """The cluster's objects, and the waiting pods, of which the first is explained."""
    rng = random.Random(seed)

    def sometimes(chance, **fields):
        return fields if rng.random() < chance else {}

    def term():
        return {"labelSelector": {"matchLabels": {"app": rng.choice("ab")}}, "topologyKey": HOSTNAME}

    objects = []
    for index in range(rng.randint(1, 6)):
        name = f"n{index}"
        labels = {ZONE: rng.choice("xy")} | sometimes(0.3, disk=rng.choice(["ssd", "hdd"]))
        taints = sometimes(0.3, taints=[{"key": rng.choice("tu"), "value": "1", "effect": "NoSchedule"}])
        spec = taints | sometimes(0.15, unschedulable=True)
        objects.append(
            node(name, rng.choice([2, 4]), resources={GPU: rng.randint(0, 2)}, labels=labels, **spec)
        )
        for number in range(rng.randint(0, 2)):
            extra = sometimes(0.2, ports=[{"containerPort": 80, "hostPort": 80}])
            extra |= {"labels": {"app": rng.choice("ab")}, "priority": rng.choice([0, 5])}
            objects.append(pod(f"{name}-{number}", f"{rng.randint(1, 10)}00m", "2Gi", node=name, **extra))
    if rng.random() < 0.4:
        pool = {"name": "all", "maxLimitRatio": {"memory": 1.2}} | sometimes(0.4, missingLimits="Refuse")
        budgets = sometimes(0.3, budgets=[{"name": "team", "requests": {"cpu": "5"}}])
        objects.append(policy(nodePools=[pool], **budgets))
    if rng.random() < 0.2:
        objects.append(pod("nominee", "1", priority=9, status={"nominatedNodeName": "n0"}))

    def sized(name):
        limits = sometimes(0.4, memory=f"{rng.randint(6, 12)}Gi")
        gpus = {GPU: rng.randint(1, 3)} if rng.random() < 0.15 else {}
        return container(
            name, f"{rng.randint(1, 30)}00m", f"{rng.randint(1, 6)}Gi", requests=gpus, limits=limits
        )

    containers = [sized(name) for name in "cd"[: rng.randint(1, 2)]]
    containers[0] |= sometimes(0.2, ports=[{"containerPort": 80, "hostPort": 80}])
    wanted = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}]}
    spread = term() | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spec = {"containers": containers, "priority": rng.choice([0, 0, 3])}
    spec |= sometimes(0.25, nodeSelector={"disk": "ssd"}) | sometimes(0.2, topologySpreadConstraints=[spread])
    spec["affinity"] = (
        sometimes(0.1, nodeAffinity={REQUIRED: {"nodeSelectorTerms": [wanted]}})
        | sometimes(0.1, podAffinity={REQUIRED: [term()]})
        | sometimes(0.15, podAntiAffinity={REQUIRED: [term()]})
    )
    size = rng.choice([1, 1, 2, 4])
    labels = {"app": "a"} | ({GANG: "g", MINIMUM: str(rng.randint(1, size + 1))} if size > 1 else {})
    waiting = [pod(f"w{index}", labels=dict(labels), **copy.deepcopy(spec)) for index in range(size)]
    if rng.random() < 0.3:
        waiting[-1]["spec"]["containers"][0] = sized("c")
    return objects, waiting


def decided(objects, waiting):
    """The engine's own decisions, up to the one about the first waiting pod."""
    world = World(*objects, *waiting)
    first, decisions = world.pod("w0"), []
    while not any(getattr(each, "pod", None) is first for each in decisions):
        decisions += world.engine.decide_pod(first)
    return decisions, next(each for each in decisions if getattr(each, "pod", None) is first)


def state(world):
    cluster = world.cluster
    return (
        [(each.key, each.slot, each.evicting, each.shape.key, each.demand) for each in cluster.pods.values()],
        [
            (copy.copy(record), cluster.requested.amounts(slot))
            for slot, record in cluster.nodes.records.items()
        ],
        [
            (set(each.waiting), set(each.placed), dict(each.minimums))
            for each in cluster.gangs.by_key.values()
        ],
        dict(cluster.holds),
        [(each.state, each.attempts) for each in world.engine.queue.entries.values()],
    )


def follow(text, objects, waiting):
    """Makes a change to the manifests from its words alone, as its reader would."""

    def named(name):
        return next(each for each in objects if each["metadata"]["name"] == name)

    if found := re.fullmatch(r"uncordon node (\S+)", text):
        named(found[1])["spec"]["unschedulable"] = False
    elif found := re.fullmatch(r"label node (\S+) with (\S+)=(\S+)", text):
        named(found[1])["metadata"]["labels"][found[2]] = found[3]
    elif found := re.fullmatch(r"raise the cpu of budget team from 5 to (\S+)", text):
        named("loadline")["spec"]["budgets"][0]["requests"]["cpu"] = found[1]
    else:
        for each in waiting:
            follow_in_pod(text, each["metadata"], each["spec"])


def follow_in_pod(text, metadata, spec):
    if found := re.fullmatch(r"tolerate the taint (\S+)=(\S+):(\S+)", text):
        spec.setdefault("tolerations", []).append({"key": found[1], "value": found[2], "effect": found[3]})
    elif found := re.fullmatch(r"remove (\S+)=\S+ from the nodeSelector", text):
        del spec["nodeSelector"][found[1]]
    elif found := re.fullmatch(r"change the nodeSelector (\S+) from \S+ to (\S+)", text):
        spec["nodeSelector"][found[1]] = found[2]
    elif found := re.fullmatch(r"make the required (\S+) a preferred one", text):
        del spec["affinity"][found[1]]
    elif found := re.fullmatch(r"lower the gang's minimum to (\d+)", text):
        metadata["labels"][MINIMUM] = found[1]
    elif text == "remove hostPort 80":
        spec["containers"][0].pop("ports", None)
    elif text == f"set whenUnsatisfiable: ScheduleAnyway on the spread over {ZONE}":
        spec["topologySpreadConstraints"][0]["whenUnsatisfiable"] = "ScheduleAnyway"
    elif text.startswith("give every container a memory limit (its request"):
        for resources in (each["resources"] for each in spec["containers"]):
            resources.setdefault("limits", {}).setdefault("memory", resources["requests"]["memory"])
    else:
        resize(text, spec)


def resize(text, spec):
    noun, sides, moves = re.fullmatch(
        r"lower the (\S+) (request and limit|request|limit) (.*)", text
    ).groups()
    resource = noun.replace("CPU", "cpu")
    for each in spec["containers"]:
        for side in sides.split(" and "):
            amounts = each["resources"].get(f"{side}s", {})
            if resource not in amounts:
                continue
            now = amount(resource, amounts[resource])
            for old, new, where in re.findall(r"from (\S+) to (\S+)((?: (?:in|and) container \w)*)", moves):
                if amount(resource, old) == now and (not where or f"container {each['name']}" in where):
                    amounts[resource] = new
            if found := re.fullmatch(r"to at most (\S+) in each container", moves):
                amounts[resource] = to_quantity(resource, min(now, amount(resource, found[1])))


@pytest.fixture(scope="module")
def explained():
    cases = []
    for seed in SEEDS:
        objects, waiting = scene(seed)
        world = World(*objects, *waiting)
        before = state(world)
        told = explain(world.engine, world.pod("w0"))
        cases.append((seed, objects, waiting, told, world, before))
    return cases


def test_it_changes_nothing(explained):
    for seed, objects, waiting, _, world, before in explained:
        assert state(world) == before, seed
        for placed in [each for each in world.cluster.pods.values() if each.placed][:1]:
            assert explain(world.engine, placed).outcome == "Bound"
        untouched = World(*objects, *waiting)
        assert (world.run(), world.evicted) == (untouched.run(), untouched.evicted), seed


def test_a_volume_that_a_trial_reserved_is_free_again():
    labels = {GANG: "g", MINIMUM: "2"}
    world = World(node("a"), node("b"), storage_class("local"), volume("disk", terms=host("b")))
    world.add(claim("one"), claim("two"), user("w0", "one", labels=labels), user("w1", "two", labels=labels))
    gang = explain(world.engine, world.pod("w0")).gang
    assert (gang.fitting, gang.blocked) == (1, "w1")
    assert "no volume for claim default/two" in gang.groups[0].details[0]

    world.add(claim("three"), user("lone", "three"))
    assert explain(world.engine, world.pod("lone")).node == "b"
    world.remove("lone").add(claim("four"), user("last", "four"))
    assert world.run() == {"last": "b"}


def test_a_preemptor_is_seen_to_wait_for_its_victims():
    world = World(node("a"), pod("low", "3", node="a"), pod("high", "3", priority=1))
    world.run()
    told = explain(world.engine, world.pod("high"))
    assert (told.outcome, told.node, told.victims) == ("Preempts", "a", [])
    assert told.summary.startswith("waits for evicted pods to leave")
    assert world.pod("low").evicting
    assert world.remove("low").run() == {"high": "a"}


def test_it_agrees_with_the_engine(explained):
    for seed, objects, waiting, told, *_ in explained:
        decisions, own = decided(objects, waiting)
        assert told.victims == [each.victim.key for each in decisions if isinstance(each, Evict)], seed
        if isinstance(own, Bind):
            assert (told.outcome, told.node) == ("Fits", own.node), seed
            assert next(each for each in told.nodes if each.name == own.node).feasible, seed
        else:
            expected = ("Preempts" if own.nominated_to else "Waits", own.reason, own.message)
            assert (told.outcome, told.reason, told.message) == expected, seed
        if told.gang and told.gang.blocked:
            assert f"does not fit: {told.gang.fitting} of" in own.message, seed
        if not told.gang:
            feasible = {each.name for each in told.nodes if each.feasible}
            assert feasible == World(*objects).feasible(waiting[0]), seed
            assert all(bool(each.reasons) != each.feasible for each in told.nodes), seed
    assert {told.outcome for *_, told, _, _ in explained} == {"Fits", "Preempts", "Waits"}


def test_every_suggestion_works_as_written_and_has_no_needless_part(explained):
    def starts(objects, waiting, changes):
        objects, waiting = copy.deepcopy((objects, waiting))
        for change in changes:
            follow(change.text, objects, waiting)
        return any(isinstance(each, Bind) for each in decided(objects, waiting)[0])

    kinds = Counter()
    for seed, objects, waiting, told, *_ in explained:
        for suggestion in told.suggestions:
            changes = suggestion.changes
            kinds.update(each.kind for each in changes)
            assert starts(objects, waiting, changes), (seed, suggestion.text)
            for left_out in changes:
                rest = [each for each in changes if each is not left_out]
                assert not starts(objects, waiting, rest), (seed, suggestion.text, left_out.text)
    assert kinds.keys() == {
        *("Request", "Limit", "Toleration", "NodeLabel", "NodeSelector", "Uncordon", "HostPort"),
        *("NodeAffinity", "PodAffinity", "PodAntiAffinity", "TopologySpread", "GangMinimum", "SharedLimit"),
    }


def test_a_pod_is_said_to_be_held_only_by_a_budget_just_when_it_starts_without_it():
    verdicts = Counter()
    for seed in SEEDS:
        objects, waiting = scene(seed)
        objects = [each for each in objects if each["kind"] != "SchedulingPolicy"]
        world = World(*objects, *waiting, policy(budgets=[{"name": "team", "requests": {"cpu": 0}}]))
        told = explain(world.engine, world.pod("w0"))
        if told.reason != "WaitingForGangMembers":
            starts = any(isinstance(each, Bind) for each in decided(objects, waiting)[0])
            assert f"{'held only by' if starts else 'also held by'} the cpu of budget team" in told.summary, (
                seed
            )
            verdicts[starts] += 1
    assert min(verdicts[True], verdicts[False]) > 10


BUDGET = policy(budgets=[{"name": "team", "requests": {"cpu": "3"}}])
ON_B = {"nodeSelector": {HOSTNAME: "b"}, "priority": 1}
LEAVING = {
    "for a pod on its node": ([node("a"), pod("high", "3", priority=1)], "a, for default/high"),
    "for its share of a budget": (
        [node("a"), node("b"), BUDGET, pod("high", "3", **ON_B)],
        "a, probably for default/high",
    ),
}


@pytest.mark.parametrize(("objects", "ending"), LEAVING.values(), ids=LEAVING)
def test_a_victim_says_for_whom_it_goes(objects, ending):
    world = World(pod("low", "3", node="a"), *objects)
    world.run()
    told = explain(world.engine, world.pod("low"))
    assert (told.summary, told.evicted_for) == (f"is being evicted from node {ending}", ["default/high"])
    world.remove("high")
    assert explain(world.engine, world.pod("low")).summary.endswith("for a pod of higher priority")
