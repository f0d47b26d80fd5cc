"""Random nodes, with the classes, slices and taint rules that give them devices."""

from collections import Counter

from tests.parity.vocabulary import RACK, labels
from tests.support import devices as make
from tests.support import objects

GPU, NIC = make.DRIVER, "nic.example.com"
NUMA, MODEL = "topology.example.com/numa", f"{GPU}/model"
RACKS = ("r0", "r1")
MODELS = ("T4", "A100", "H100")
TAINT_KEYS = ("example.com/broken", "example.com/hot")
EXTENDED = {"gpu": "example.com/gpu", "nic": "example.com/nic"}
ATTACHED, DETACHED = "example.com/attached", "example.com/failed"
PADDING = "padding"

_ALWAYS = ("remote", "generations", "incomplete", "invalid", "errors", "admin")
_GATED = ("per-device", "counters", "shares", "taints", "binding", "extended", "distinct")
_POLICIES = (
    None,
    None,
    {"default": "4Gi"},
    {"default": "4Gi", "validValues": ["2Gi", "4Gi", "12Gi"]},
    {"default": "3Gi", "validRange": {"min": "3Gi"}},
    {"default": "4Gi", "validRange": {"min": "2Gi", "max": "8Gi"}},
    {"default": "5Gi", "validRange": {"min": "1Gi", "step": "4Gi"}},
    {"default": "2Gi", "validRange": {"min": "2Gi", "step": "3Gi", "max": "11Gi"}},
)


class Accents:
    """Each cluster has some features and lacks the rest, so that no one error decides every pod."""

    def __init__(self, rng, gated):
        self._rng, self.is_gated = rng, gated
        self._on = {each for each in _ALWAYS + _GATED * gated if rng.random() < 0.5}
        if rng.random() < 0.6:
            self._on.discard("invalid")
        # Of a pod that is never bound, nothing tells whether a claim for its extended resources is to come.
        if self._on >= {"binding", "extended"}:
            self._on.remove(rng.choice(("binding", "extended")))

    def __call__(self, feature, chance=1):
        return feature in self._on and self._rng.random() < chance


def opaque(rng):
    return {"opaque": {"driver": GPU, "parameters": {"mode": rng.randrange(100)}}}


def supply(rng, has):
    nodes = [_node(rng, has, f"n{index}") for index in range(rng.choice((2, 3, 4, 6)))]
    names = [each["metadata"]["name"] for each in nodes]
    made = [*nodes, *_classes(rng, has)]
    for name in names:
        if rng.random() < 0.9:
            made += _pool(rng, has, GPU, name, {"nodeName": name})
        if rng.random() < 0.35:
            made += _pool(rng, has, NIC, name, {"nodeName": name})
    if has("remote"):
        made += _pool(rng, has, NIC, "fabric", rng.choice(({"allNodes": True}, _by_selector(rng, names))))
    if has("remote", 0.6):
        made += _pool(rng, has, GPU, "chassis", _by_selector(rng, names))
    elif has("per-device"):
        slices = _pool(rng, has, GPU, "spanning", {"perDeviceNodeSelection": True})
        for device in (device for each in slices for device in each["spec"]["devices"]):
            own = {"nodeName": rng.choice(names)}
            device |= rng.choice((own, own, {"allNodes": True}, _by_selector(rng, names)))
        made += slices
    if has.is_gated:
        _pad([each for each in made if each["kind"] == "ResourceSlice"])
    return made + [_taint_rule(rng, f"rule{index}", names) for index in range(2) if has("taints", 0.6)]


def _pad(slices):
    """With consumable capacity on, kube-scheduler 1.34.3 also checks a request's nth device against the
    capacity of its slice's nth, and crashes if there is none. So slices begin with devices of no class."""
    on_node = Counter()
    for each in slices:
        on_node[each["spec"].get("nodeName")] += len(each["spec"]["devices"])
    most = max(on_node.pop(None, 0) + max(on_node.values(), default=0), 3)
    for each in (each for each in slices if each["spec"]["devices"]):
        first = each["spec"]["devices"][0]
        reach = {key: first[key] for key in first.keys() & {"nodeName", "nodeSelector", "allNodes"}}
        own, roomy = each["metadata"]["name"].partition(".")[0], {"memory": "1Ti", "lanes": 100}
        each["spec"]["devices"][:0] = [
            make.device(f"{PADDING}-{own}-{index}", {PADDING: True}, capacity=roomy, **reach)
            for index in range(most)
        ]


def _node(rng, has, name):
    listed = {each: rng.choice((0, 2, 5, 9, 30)) for each in EXTENDED.values() if has("extended", 0.3)}
    return objects.node(
        name, resources=listed, labels={RACK: rng.choice(RACKS)}, unschedulable=rng.random() < 0.05
    )


def _classes(rng, has):
    big = f'device.capacity["{GPU}"].memory.compareTo(quantity("20Gi")) >= 0'
    for each in (
        make.device_class("gpu"),
        make.device_class("big", big),
        make.device_class("nic", driver=NIC),
        make.device_class("any") | {"spec": {}},
    ):
        name = each["metadata"]["name"]
        if has.is_gated:
            real = {"cel": {"expression": f"!has(device.attributes[device.driver].{PADDING})"}}
            each["spec"].setdefault("selectors", []).insert(0, real)
        each["spec"]["config"] = [opaque(rng) for _ in range(rng.choice((0, 0, 1, 2)))]
        if name in EXTENDED and has("extended", 0.9):
            each["spec"]["extendedResourceName"] = EXTENDED[name]
        yield each


def _by_selector(rng, names):
    rack = {"key": RACK, "operator": rng.choice(("In", "NotIn")), "values": [rng.choice(RACKS)]}
    named = {"key": "metadata.name", "operator": "NotIn", "values": [rng.choice(names)]}
    term = {"matchExpressions": [rack]} | ({"matchFields": [named]} if rng.random() < 0.3 else {})
    return {"nodeSelector": {"nodeSelectorTerms": [term]}}


def _pool(rng, has, driver, pool, reach):
    def one(letter, generation, of):
        devices = [
            _device(rng, has, driver, f"{letter}{i}") for i in range(rng.choice((0, 1, 2, 3, 4, 4, 5, 5, 6)))
        ]
        counters = _partition(rng, devices, letter) if driver == GPU and has("counters", 0.6) else None
        fields = {"pool": pool, "generation": generation, "of": of, "driver": driver, "counters": counters}
        return make.resource_slice(None, devices, name=f"{pool}-{letter}.{driver}", **fields, **reach)

    count = rng.choice((1, 1, 2)) if driver == GPU else 1
    stated = count + has("incomplete", 0.15)
    slices = [one(letter, 2, stated) for letter in "ab"[:count]]
    if count > 1 and all(each["spec"]["devices"] for each in slices) and has("invalid", 0.7):
        rng.choice(slices[1]["spec"]["devices"])["name"] = "a0"
    return slices + [one("old", 1, 1)] * has("generations", 0.4)


def _device(rng, has, driver, name):
    attributes = {"healthy": rng.random() < 0.8, "firmware": {"version": rng.choice(("1.2.0", "1.10.3"))}}
    if driver == GPU and not has("errors", 0.08):
        attributes[rng.choice(("model", MODEL))] = rng.choice(MODELS)
    if rng.random() < 0.9:
        attributes[NUMA] = rng.choice((0, 0, 0, 1, 1, 1, 2, "1"))
    capacity, fields = {"memory": {"value": rng.choice(("16Gi", "24Gi"))}}, {}
    if rng.random() < 0.3:
        capacity["lanes"] = {"value": "4"}
    if has("shares", 0.4):
        fields["allowMultipleAllocations"] = True
        if policy := rng.choice(_POLICIES):
            capacity["memory"]["requestPolicy"] = policy
        if driver == NIC and rng.random() < 0.2:
            capacity = None
    if has("taints", 0.2):
        fields["taints"] = [_taint(rng) for _ in range(rng.choice((1, 1, 2)))]
    if has("binding", 0.08):
        fields |= {"bindingConditions": [ATTACHED], "bindingFailureConditions": [DETACHED]}
    if has("binding", 0.2):
        fields["bindsToNode"] = True
    return make.device(name, attributes, capacity=capacity, **fields)


def _partition(rng, devices, letter):
    """kube-scheduler 1.34 looks for a device's counters in its own slice alone."""
    cards = {f"card-{letter}{index}": {"memory": "40Gi", "cores": 7} for index in range(rng.choice((1, 2)))}
    for device in (each for each in devices if rng.random() < 0.85):
        amounts = {"memory": rng.choice(("10Gi", "20Gi", "40Gi"))} | labels(rng, {"cores": (1, 3, 4)}, 0.5)
        device |= make.device(device["name"], draws={rng.choice(list(cards)): amounts})
    return cards


def _taint(rng):
    effect = rng.choice(("NoSchedule", "NoExecute"))
    return {"key": rng.choice(TAINT_KEYS), "value": rng.choice(("", "yes")), "effect": effect}


def _taint_rule(rng, name, nodes):
    choices = {
        "driver": (GPU, NIC),
        "pool": nodes,
        "device": ("a0", "a1"),
        "deviceClassName": ("big", "nic", "absent"),
        "selectors": ([{"cel": {"expression": f'{make.attribute("model")} == "T4"'}}],),
    }
    selector = {key: rng.choice(choices[key]) for key in rng.sample(list(choices), rng.choice((1, 1, 2)))}
    spec = {"taint": _taint(rng)} | ({"deviceSelector": selector} if rng.random() < 0.96 else {})
    return make.taint_rule(name) | {"spec": spec}
