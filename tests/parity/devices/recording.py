"""What the real kube-scheduler does with one random cluster's pods, one at a time.

Loadline has no part in it, so one recording can judge any number of versions of Loadline.
"""

import lzma
import random
from contextlib import closing
from pathlib import Path

import msgspec

from tests.parity.devices.random_demand import NAMESPACE, allocated_claims, random_pod
from tests.parity.devices.random_supply import Accents, supply
from tests.parity.oracle import Oracle
from tests.parity.subject import key_of
from tests.support import devices as make
from tests.support import objects
from tests.support.waiting import wait_until

DECISIONS_PER_CLUSTER = 60
SAMPLE = Path(__file__).with_name("sample.json.xz")
"""By planted fault, a recording whose last decision shows it."""
_UNGATED_EVERY = 6
_CLAIM = "ResourceClaim"


class Step(msgspec.Struct):
    claims: list[dict]
    """All that the pod names, as they were before."""
    pod: dict
    feasible: list[str]
    node: str
    message: str
    after: list[dict]
    """The pod and its claims, once kube-scheduler had done with them."""
    cleared: list[dict]
    """The claims that were then cleared, if the pod left again."""
    stays: bool


class Recording(msgspec.Struct):
    seed: int
    is_gated: bool
    objects: list[dict]
    steps: list[Step]


def save(recordings, path):
    path.write_bytes(lzma.compress(msgspec.json.encode(recordings)))


def load(path, form=list[Recording]):
    return msgspec.json.decode(lzma.decompress(path.read_bytes()), type=form)


def record(api, seed, count):
    """Takes an empty cluster whose API server has `APISERVER_FLAGS`."""
    rng, is_gated = random.Random(seed), (seed + 1) % _UNGATED_EVERY != 0
    has = Accents(rng, is_gated)
    offered = supply(rng, has)
    namespace = objects.namespace(NAMESPACE, {"resource.kubernetes.io/admin-access": "true"})
    made = api.create_all([namespace, *offered, *allocated_claims(rng, has, offered)])
    nodes = [each["metadata"]["name"] for each in made if each["kind"] == "Node"]
    claims = [each["metadata"]["name"] for each in made if each["kind"] == _CLAIM] * 3
    steps = []
    with closing(Oracle(api.plane, [make.GATES] * is_gated)) as oracle:
        recorder = _Recorder(api, oracle)
        for index in range(count):
            new, pod = random_pod(rng, has, f"p{index}", nodes, claims)
            steps.append(step := recorder.step(new, pod, leaves=rng.random() < 0.85))
            if step.stays:
                claims += [each["metadata"]["name"] for each in new]
    return Recording(seed, is_gated, list(map(_trimmed, made)), steps)


def results_of(claim):
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


class _Recorder:
    """kube-scheduler holds a pod back until it has seen its claims, and sees all claims' changes in order."""

    def __init__(self, api, oracle):
        self._api, self._oracle = api, oracle
        self._is_level = True

    def step(self, new, pod, *, leaves):
        api, name = self._api, pod["metadata"]["name"]
        if not (new or self._is_level):
            self._catch_up(f"before-{name}")
        known = {each["metadata"]["name"]: _trimmed(api.create(each)) for each in new}
        names = [each["resourceClaimName"] for each in pod["spec"]["resourceClaims"]]
        before = [known.get(each) or self._get(_CLAIM, each) for each in names]
        pod = _trimmed(api.create(pod))
        answer, after, cleared = self._oracle.answer(key_of(pod)), [], []
        stays = not answer.message
        if stays:
            after = wait_until(lambda: self._written(name, names), f"the writes for {name}", interval=0.003)
            if leaves and names and _can_leave(*after):
                api.delete("pods", name, NAMESPACE)
                stays, cleared = False, list(map(self._clear, names))
        elif "deallocation" in answer.message:
            after = [self._get(_CLAIM, each) for each in names]
        self._is_level = not after
        return Step(before, pod, sorted(answer.feasible), answer.node, answer.message, after, cleared, stays)

    def _catch_up(self, name):
        self._api.create(make.claim(name, make.option(of="absent"), namespace=NAMESPACE))
        self._oracle.answer(
            key_of(self._api.create(objects.pod(name, namespace=NAMESPACE, **make.using(name))))
        )

    def _written(self, name, names):
        pod = self._get("Pod", name)
        extended = pod["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName")
        claims = [self._get(_CLAIM, each) for each in [*names, *filter(None, [extended])]]
        if "nodeName" in pod["spec"]:
            return [pod, *claims]
        consumers = [[one["name"] for one in each["status"].get("reservedFor", ())] for each in claims]
        awaits = any("bindingConditions" in result for each in claims for result in results_of(each))
        return [pod, *claims] if awaits and all(name in each for each in consumers) else None

    def _clear(self, name):
        status = {"allocation": None, "reservedFor": None, "devices": None}
        return _trimmed(self._api.patch(_CLAIM, f"{name}/status", {"status": status}, NAMESPACE))

    def _get(self, kind, name):
        return _trimmed(self._api.get(kind, name, NAMESPACE))


def _can_leave(pod, *claims):
    """Nothing tells when kube-scheduler has seen a pod go, so only one that requests nothing does."""
    is_alone = all(len(each["status"]["reservedFor"]) == 1 for each in claims)
    return is_alone and "nodeName" in pod["spec"] and not pod["spec"]["containers"][0]["resources"]


def _trimmed(obj):
    obj["metadata"].pop("managedFields", None)
    return obj
