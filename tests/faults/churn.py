"""Keeps a full cluster's pods, and some of its nodes, coming and going.

Most are written to etcd and deleted there, which costs far less than calls to the API server and looks the
same to a watcher. Each write is a transaction of its own, since a watch resumes by revision.
"""

import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from scheduler.sandbox.api import ApiError, Unreachable
from tests.faults import rival, scenery
from tests.faults.checker import name_of
from tests.support import objects
from tests.support.devices import claim, using
from tests.support.etcd import Etcd

# The pods replaced in one step, and those that wait for a place at its end.
STEP = 200
_SURPLUS = 24
# In each step, this many are first deleted through the API server, and so are seen terminating.
_TERMINATED = 5
# One of these is away at a time. It comes back empty, and both schedulers rush for it.
COMING_AND_GOING = [f"n-{number}" for number in range(8)]
_RIVALS_ONE_IN = 4
URGENT = "urgent"
_DEVICE_STEP_SECONDS = 0.15


class Churn:
    """Replaces placed pods with new ones, as fast as they are bound. Names come back, with new UIDs."""

    def __init__(self, cluster, witness, room, seed):
        self._cluster, self._witness, self._room = cluster, witness, room - scenery.SLOTS
        self._etcd = Etcd(cluster.plane)
        self._random = random.Random(seed)
        self._made = 0
        self._stopped = threading.Event()
        self._alive = {}
        self._rivals = set()
        self._away = {}
        self._thread = ThreadPoolExecutor(1)
        self.lifetimes = self.fills = 0

    def __enter__(self):
        self._running = self._thread.submit(self._run)

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.shutdown()
        self._running.result()

    def has_reached(self, lifetimes):
        if self._running.done():
            self._running.result()
        return self.lifetimes >= lifetimes

    def _run(self):
        while not self._stopped.is_set():
            while len(self._alive) < self._room + _SURPLUS:
                self._create(self._next_pod())
            placed = self._once_full()
            if len(placed) >= self._room - _SURPLUS:
                # Else those that a shared limit holds would come to be all that wait.
                waiting = sorted(self._alive.keys() - placed)
                for key in self._random.sample(waiting, len(waiting) // 2):
                    self._delete(key)
                for number, key in enumerate(self._random.sample(placed, STEP)):
                    self._delete(key, terminate=number < _TERMINATED)
                self.lifetimes += STEP
                self._swap_a_node()
            else:
                # kube-scheduler backs off for seconds, or finds no node that it may use.
                waiting = sorted(self._rivals.difference(placed))
                for key in self._random.sample(waiting, len(waiting) // 2):
                    self._delete(key)
        self._etcd.put(self._away)

    def _swap_a_node(self):
        name = COMING_AND_GOING[self.lifetimes // STEP % len(COMING_AND_GOING)]
        key = f"/registry/minions/{name}".encode()
        returning, self._away = self._away, {key: self._etcd.read(b"/registry/minions/")[key]}
        self._etcd.delete([key])
        for pod in self._witness.placed_on(name) & self._alive.keys():
            self._delete(pod)
        if returning:
            self._etcd.put(returning)

    def _once_full(self):
        """Only a full cluster shows one binding too many. Amid a fault, it does not wait for long."""
        deadline = time.monotonic() + 1
        while len(placed := self._placed()) < self._room and time.monotonic() < deadline:
            time.sleep(0.02)
        self.fills += len(placed) >= self._room
        return placed

    def _placed(self):
        """By UID, since the witness may not have heard yet that a name was used again."""
        return [key for key, uid in self._witness.placed().items() if self._alive.get(key) == uid]

    def _next_pod(self):
        self._made += 1
        name = f"again-{self._random.randrange(200)}" if self._made % 5 == 0 else f"p-{self._made}"
        pod = scenery.varied(name, self._made, one_in=9)
        pod["metadata"] |= {
            "uid": str(uuid.uuid4()),
            "generation": 1,
            "creationTimestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            # As rollouts do, bring labels and sizes never seen before.
            "labels": {"revision": str(self._made // 20), "instance": str(self._made)},
        }
        pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = str(1_000_000 + self._made // 20)
        if self._made % _RIVALS_ONE_IN == 0:
            rival.as_rivals(pod, self._made // _RIVALS_ONE_IN)
        return pod | {"status": {"phase": "Pending", "qosClass": "Burstable"}}

    def _create(self, pod):
        if (key := name_of(pod)) not in self._alive:
            self._etcd.put({_stored_as(key): msgspec.json.encode(pod)})
            self._alive[key] = pod["metadata"]["uid"]
            if pod["spec"]["schedulerName"] != "loadline":
                self._rivals.add(key)

    def _delete(self, key, *, terminate=False):
        if terminate:
            namespace, name = key.split("/")
            # The API server may be away.
            with suppress(ApiError, Unreachable):
                self._cluster.delete("pods", name, namespace, grace=30)
        self._etcd.delete([_stored_as(key)])
        del self._alive[key]
        self._rivals.discard(key)


class DeviceChurn:
    """Keeps more jobs than the devices can serve, and replaces one at a time, whether it runs or not.

    A job is a lone pod, pods that share a claim, a gang or an urgent pod. All go through the API server,
    and the real claim controller makes and frees their claims.
    """

    def __init__(self, cluster, jobs, seed):
        self._cluster, self._most = cluster, jobs
        self._random = random.Random(seed)
        self._jobs = []
        self.gang_members = set()
        """Their names."""
        self._made = 0
        self._stopped = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self):
        self._running = self._thread.submit(self._run)

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.shutdown()
        self._running.result()

    def _run(self):
        while not self._stopped.wait(_DEVICE_STEP_SECONDS):
            # Half the time the newest, whose writes may be under way.
            if len(self._jobs) >= self._most:
                for each in self._jobs.pop(self._random.choice([-1, self._random.randrange(self._most)])):
                    self._insist(self._cluster.delete, each["kind"], each["metadata"]["name"])
            self._jobs.append(self._next_job())
            for each in self._jobs[-1]:
                self._insist(self._cluster.create, each)
            if self._made % self._most == 0:
                self._insist(self._collect_garbage)

    def _collect_garbage(self):
        """The claims that were made for deleted pods. The real collector would follow every other pod too."""
        alive = {each["metadata"]["name"] for job in self._jobs for each in job}
        for metadata in (each["metadata"] for each in self._cluster.list("resourceclaims")):
            if any(owner["name"] not in alive for owner in metadata.get("ownerReferences", ())):
                self._insist(self._cluster.delete, "resourceclaims", metadata["name"])

    def _insist(self, call, *arguments):
        """The API server may be away, a lost call may have landed, and a pod may have been evicted."""
        while True:
            try:
                return call(*arguments)
            except ApiError as error:
                if error.status in (404, 409):
                    return None
                if error.status in (400, 422):
                    raise
            except Unreachable:
                pass
            if self._stopped.wait(0.5):
                return None

    def _next_job(self):
        self._made += 1
        name, choice = f"job-{self._made}", self._random.choice
        kind, other = self._random.sample(scenery.DEVICE_KINDS, 2)
        form = choice(["lone", "lone", "lone", "two claims", "sharing", "gang", "sharing gang", "urgent"])
        schedulers = ["loadline", "default-scheduler"]
        spec = using(templates=[kind, other] if form == "two claims" else [kind])
        if "sharing" in form:
            spec = using(name, templates=[other] * (form == "sharing gang"))
        size = 3 if "gang" in form else 2 if form == "sharing" else 1
        names = [f"{name}-{index}" for index in range(size)]
        if "gang" in form:
            spec["labels"], schedulers = objects.gang_labels(name, size), ["loadline"]
            self.gang_members.update(names)
        if form == "urgent":
            spec["priorityClassName"] = URGENT
        # No kubelet ends a victim's grace period.
        pods = [
            objects.pod(each, scheduler=choice(schedulers), terminationGracePeriodSeconds=0, **spec)
            for each in names
        ]
        return [claim(name, scenery.one_of(kind))] * ("sharing" in form) + pods


def _stored_as(key):
    return f"/registry/pods/{key}".encode()
