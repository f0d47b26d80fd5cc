"""Puts one random cluster's pods to both schedulers, in lockstep."""

import random
from contextlib import closing
from typing import NamedTuple

from scheduler.engine.kinds import KINDS
from tests.parity import vocabulary
from tests.parity.comparison import differences
from tests.parity.known_differences import explain
from tests.parity.oracle import Answer, Oracle
from tests.parity.random_cluster import random_scenario
from tests.parity.subject import OwnAnswer, Subject, key_of
from tests.support import objects
from tests.support.waiting import wait_until
from tests.support.wipe import Wiper

_MAX_NOMINEES = 4
_MARKER = objects.pod("marker", node="nowhere")


class Decision(NamedTuple):
    seed: int
    pod: dict
    ours: OwnAnswer
    theirs: Answer
    differences: list[tuple[str, str]]
    explanation: list[str] | None
    """The known differences that account for them."""
    objects: list[dict]
    """The cluster at that moment, if they differ."""


class Laboratory:
    """Takes over an empty cluster."""

    def __init__(self, api):
        self._api = api
        api.create_all(vocabulary.CLASSES)
        self._wiper = Wiper(api.plane)

    def decisions(self, seed, count, on_agreement=lambda subject, key, theirs: None, scenario=None):
        """`on_agreement` is called while the engine can still be asked the same question."""
        self._wiper.wipe()
        yield from _Trial(self._api, seed, scenario or random_scenario(seed, count), on_agreement).run()


class _Trial:
    def __init__(self, api, seed, scenario, on_agreement):
        self._on_agreement = on_agreement
        self._api, self._seed, self._rng = api, seed, random.Random(seed)
        self._scenario = scenario
        self._subject = Subject(seed)
        self._marks = 0

    def run(self):
        self._create_cluster()
        with closing(Oracle(self._api.plane)) as self._oracle:
            for kind in KINDS.keys() - {"PodGroup", "DeviceTaintRule"}:
                for obj in sorted(self._api.list(kind), key=key_of):
                    if "schedulingGates" not in obj.get("spec", {}):
                        self._subject.observe(obj | {"kind": kind})
            for pod in self._scenario.incoming:
                yield self._decide(self._submit(pod))

    def _create_cluster(self):
        api, scenario = self._api, self._scenario
        api.create_all(each for each in scenario.objects if each["kind"] == "Namespace")
        early = [_gated(pod) for pod in scenario.incoming if _owns_claims(pod)]
        pods = api.create_all([_MARKER, *scenario.placed, *early])
        uids = {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in pods}
        for obj in scenario.objects:
            for owner in obj["metadata"].get("ownerReferences", ()):
                owner["uid"] = owner["uid"] or uids[owner["name"]]
        api.create_all(each for each in scenario.objects if each["kind"] != "Namespace")
        for pod in scenario.terminating:
            api.delete("pods", *_address(key_of(pod)), grace=3600)

    def _submit(self, pod):
        if not _owns_claims(pod):
            if "status" not in pod:
                return self._api.create(pod)
            self._api.create(_gated(pod))
        if "status" in pod:
            self._patch(key_of(pod), {"status": pod["status"]}, "/status")
        return self._patch(key_of(pod), {"spec": {"schedulingGates": None}})

    def _decide(self, pod):
        subject, key = self._subject, key_of(pod)
        subject.observe(pod)
        ours, theirs = subject.answer(key), self._oracle.answer(key)
        if theirs.victims or (theirs.message and "nominatedNodeName" in pod["status"]):
            theirs.node = self._nomination(key, theirs.message)
        found = differences(ours, theirs)
        explanation, cluster = None, []
        if found:
            explanation = explain(subject, key, ours, theirs)
            cluster = list(subject.objects.values())
        else:
            self._on_agreement(subject, key, theirs)
        subject.follow(key, theirs)
        if not theirs.message:
            self._start(key)
        elif not theirs.node:
            subject.remove(key)
        elif not (theirs.victims or ours.node):
            self._delete(key)
        elif nominations := self._after_nomination(key, theirs):
            found, explanation = found + nominations, None
        return Decision(self._seed, pod, ours, theirs, found, explanation, cluster)

    def _nomination(self, key, message):
        def reported():
            pod = self._get(key)
            return any(each.get("message") == message for each in pod["status"].get("conditions", ())) and pod

        pod = wait_until(reported, f"the condition of {key}", interval=0.002)
        self._subject.observe(pod)
        return pod["status"].get("nominatedNodeName", "")

    def _start(self, key):
        """Nothing evicts a pod of the top priority, so it needs no start time."""
        if self._subject.cluster.pods[key].priority < vocabulary.PRIORITIES["top"]:
            if self._subject.cluster.pods[key].volumes:
                wait_until(lambda: self._get(key)["spec"].get("nodeName"), f"{key} to bind", interval=0.002)
            status = self._scenario.statuses[_address(key)[0]]
            self._subject.observe(self._patch(key, {"status": status}, "/status"))
            self._catch_up()

    def _after_nomination(self, key, theirs):
        for victim in sorted(theirs.victims.get(theirs.node, ())):
            if self._rng.random() < 0.7:
                self._delete(victim)
            else:
                self._subject.observe(self._get(victim))
        self._catch_up()
        own = self._subject.nominations()
        listed = self._api.list("pods", fieldSelector="spec.nodeName=,status.nominatedNodeName!=")
        waiting = [each for each in listed if not self._subject.cluster.pods[key_of(each)].placed]
        other = {key_of(each): each["status"]["nominatedNodeName"] for each in waiting}
        for nominee in list(own)[:-_MAX_NOMINEES]:
            self._delete(nominee)
        return [("nominations", f"Loadline: {own}\nkube-scheduler: {other}")] if own != other else []

    def _catch_up(self):
        """kube-scheduler takes changes to placed pods in order, so once it logs this one it has the rest."""
        self._marks += 1
        self._patch(key_of(_MARKER), {"metadata": {"annotations": {"mark": str(self._marks)}}})
        self._oracle.read_until("Update event for scheduled pod", key_of(_MARKER))

    def _get(self, key):
        return self._api.get("pods", *_address(key))

    def _patch(self, key, change, subresource=""):
        name, namespace = _address(key)
        return self._api.patch("pods", name + subresource, change, namespace)

    def _delete(self, key):
        self._api.delete("pods", *_address(key))
        self._subject.remove(key)


def _owns_claims(pod):
    """Such a pod is created before its claims, which name its UID."""
    return any("ephemeral" in each for each in pod["spec"].get("volumes", ()))


def _gated(pod):
    gated = pod | {"spec": pod["spec"] | {"schedulingGates": [{"name": "turn"}]}}
    gated.pop("status", None)
    return gated


def _address(key):
    namespace, name = key.split("/")
    return name, namespace
