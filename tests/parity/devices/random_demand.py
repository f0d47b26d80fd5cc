"""Random claims, and the pods that use them or ask for a resource that a class supplies."""

from tests.parity.devices.random_supply import (
    ATTACHED,
    DETACHED,
    EXTENDED,
    GPU,
    MODEL,
    MODELS,
    NUMA,
    RACKS,
    TAINT_KEYS,
    opaque,
)
from tests.parity.vocabulary import RACK, labels, some
from tests.support import devices as make
from tests.support import objects

NAMESPACE = "lab"
IMPLICIT = "deviceclass.resource.kubernetes.io/"
_LONG_AGO = "2020-01-01T00:00:00Z"
_OWN = "device.attributes[device.driver]"
_SELECTORS = (
    f"{_OWN}.healthy",
    f'{_OWN}.firmware.isGreaterThan(semver("1.9.0"))',
    *(f'{_OWN}.?model.orValue("") != "{each}"' for each in MODELS),
    'has(device.attributes["topology.example.com"].numa)',
)
_ERRING = (f'{make.attribute("model")} != "T4"', f'{make.attribute("model")}.startsWith("A")')


def allocated_claims(rng, has, supply):
    """Each has one whole device of a node's own. Something else keeps some, and nothing keeps the rest."""
    specs = [each["spec"] for each in supply if each["kind"] == "ResourceSlice"]
    own = [each for each in specs if "nodeName" in each and each["devices"] and "sharedCounters" not in each]
    for node, spec in {each["nodeName"]: each for each in own if rng.random() < 0.6}.items():
        device, driver = spec["devices"][-1]["name"], spec["driver"]
        claim = make.claim(f"had-{node}", make.option(of="any"), namespace=NAMESPACE)
        claim = make.allocated(claim, node, device, driver=driver)
        status = claim["status"]
        status["allocation"]["allocationTimestamp"] = _LONG_AGO
        if rng.random() < 0.5:
            status["reservedFor"] = [{"apiGroup": "example.com", "resource": "jobs", "name": "j", "uid": "j"}]
        if has("binding", 0.4):
            conditions = {"bindingConditions": [ATTACHED], "bindingFailureConditions": [DETACHED]}
            status["allocation"]["devices"]["results"][0] |= conditions
            true = {"type": rng.choice((ATTACHED, DETACHED)), "status": "True", "reason": "Seen"}
            true |= {"message": "", "lastTransitionTime": _LONG_AGO}
            status["devices"] = [{"driver": driver, "pool": node, "device": device, "conditions": [true]}]
        yield claim


def random_pod(rng, has, name, nodes, earlier_claims):
    """The pod's new claims, and the pod."""
    spec, is_extended = {}, has("extended", 0.3)
    count = rng.choice((0, 0, 0, 1) if is_extended else (1, 1, 1, 1, 1, 1, 2))
    shared = rng.sample(earlier_claims, 1) if earlier_claims and rng.random() < 0.2 else []
    new = [_claim(rng, has, f"{name}-{i}") for i in range(count - len(shared) * rng.randint(0, 1))]
    names = shared + [each["metadata"]["name"] for each in new]
    rng.shuffle(names)
    if is_extended:
        spec["containers"] = [_container(rng, f"main-{index}") for index in range(rng.choice((1, 1, 2)))]
        if rng.random() < 0.2:
            spec["initContainers"] = [_container(rng, "init")]
    if rng.random() < 0.35:
        spec["nodeSelector"] = rng.choice(({RACK: rng.choice(RACKS)}, {objects.HOSTNAME: rng.choice(nodes)}))
    return new, objects.pod(name, namespace=NAMESPACE, **make.using(*names), **spec)


def _container(rng, name):
    resources = [*[EXTENDED["gpu"]] * 12, *[EXTENDED["nic"]] * 4, IMPLICIT + "gpu", IMPLICIT + "big"]
    requests = {each: rng.choice((1, 1, 1, 1, 2, 2, 0)) for each in some(rng, lambda: rng.choice(resources))}
    return objects.container(name, rng.choice((None, "10m")), requests=requests)


def _claim(rng, has, name):
    def request():
        if rng.random() < 0.22:
            return [_option(rng, has) for _ in range(rng.choice((2, 2, 3)))]
        return _option(rng, has) | ({"adminAccess": True} if has("admin", 0.2) else {})

    if rng.random() < 0.01:
        return make.claim(name, namespace=NAMESPACE) | {"spec": {}}

    def scope():
        return (
            {"requests": rng.sample(names, rng.randint(1, min(2, len(names))))} if rng.random() < 0.5 else {}
        )

    requests = [request() for _ in range(rng.choice((1, 1, 1, 1, 2, 2, 2, 3)))]
    names = [f"r{index}" for index in range(len(requests))]
    names += [f"r{index}/o{at}" for index, each in enumerate(requests) if type(each) is list for at in (0, 1)]
    constraints = [
        {"distinctAttribute" if has("distinct", 0.5) else "matchAttribute": rng.choice((NUMA, NUMA, MODEL))}
        | scope()
        for _ in range(rng.choice((0, 0, 0, 0, 0, 1, 1, 1, 2)))
    ]
    config = [opaque(rng) | scope() for _ in range(rng.choice((0, 0, 1, 2)))]
    return make.claim(name, *requests, namespace=NAMESPACE, constraints=constraints, config=config)


def _option(rng, has):
    count = rng.choices((1, 2, 3, "All", 33), (60, 22, 6, 11, 0.5))[0]
    of = rng.choices(("gpu", "big", "nic", "any", "absent"), (60, 8, 7, 25, 0.7))[0]
    selectors = [rng.choice(_SELECTORS) for _ in range(rng.choice((0, 0, 0, 1, 1, 2)))]
    if has("errors", 0.15):
        selectors.append(rng.choice(_ERRING))
    if has("shares", 0.1):
        selectors.append("device.allowMultipleAllocations")
    fields = {}
    if has("shares", 0.55):
        amounts = {"memory": ("1Gi", "3Gi", "4Gi", "7Gi", "10Gi", "13Gi", "20Gi")}
        fields["capacity"] = labels(rng, amounts, 0.9) | labels(rng, {"lanes": (1, 3)}, 0.15)
        if rng.random() < 0.03:
            fields["capacity"] = {f"{GPU}/memory": "1Gi"}
    if has("taints", 0.4):
        fields["tolerations"] = some(rng, lambda: _toleration(rng))
    return make.option(count, *selectors, of=of, **fields)


def _toleration(rng):
    key = rng.choice(TAINT_KEYS)
    forms = (
        {"operator": "Exists"},
        {"key": key, "operator": "Exists"},
        {"key": key, "value": "yes"},
        {"key": key},
    )
    effects = ({}, {}, {"effect": "NoSchedule"}, {"effect": "NoExecute", "tolerationSeconds": 60})
    return rng.choice(forms) | rng.choice(effects)
