"""The engine with no cluster behind it, fed with plain dicts, on a clock that the test moves."""

import dataclasses
import itertools
import random

import msgspec

from scheduler.engine.decisions import Bind, Evict
from scheduler.engine.engine import Engine
from scheduler.engine.kinds import KINDS
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.defaulting import default_requests
from scheduler.model.policy_document import parse_policy
from scheduler.model.record import PREEMPTED_REASON
from scheduler.rules.registry import DEFAULT_PROFILE
from tests.support.objects import namespace


class World:
    def __init__(self, *objects, seed=0, profile=DEFAULT_PROFILE):
        self.now = 0.0
        self.engine = Engine("loadline", clock=lambda: self.now, rng=random.Random(seed), profile=profile)
        self.cluster = self.engine.cluster
        self.waits = {}
        self.evicted = []
        self._uids = itertools.count()
        self.add(namespace("default"), *objects)

    def add(self, *objects):
        """Adds or updates. A pod keeps its UID until it is removed."""
        for obj in objects:
            if obj["kind"] == "SchedulingPolicy":
                self.engine.set_policy(parse_policy(obj))
                continue
            struct = msgspec.convert(obj, KINDS[obj["kind"]])
            if obj["kind"] == "Pod":
                known = self.cluster.pods.get(struct.metadata.key)
                struct.metadata.uid = struct.metadata.uid or (
                    known.uid if known else f"uid-{next(self._uids)}"
                )
                struct.spec = default_requests(struct.spec)
            self.engine.observe(struct)
        return self

    def remove(self, name, kind="Pod"):
        self.engine.remove(kind, _key(name) if kind == "Pod" else name)
        return self

    def terminate(self, *names):
        """The API server has taken the eviction of these pods, whose grace period now runs."""
        for name in names:
            self.engine.observe_pod(
                dataclasses.replace(self.pod(name), terminating=True, disruption=PREEMPTED_REASON)
            )
        return self

    def finish_evictions(self):
        for victim in [each for each in self.cluster.pods.values() if each.is_victim]:
            self.remove(victim.key)
        return self

    def nominations(self):
        return {pod.name: node for pod in self.cluster.holds if (node := self.cluster.holds.nomination(pod))}

    def pod(self, name):
        return self.cluster.pods[_key(name)]

    def decide(self):
        """The decisions about the next pod or gang, or None if no pod is due."""
        begun = self.engine.decide()
        return begun and list(filter(None, begun[1]))

    def run(self, seconds=2.0):
        """Lets time pass and decides every active pod. Returns the new placements, in order."""
        self.now += seconds
        placed = {}
        while (decisions := self.decide()) is not None:
            for decision in decisions:
                self.note(decision)
                if isinstance(decision, Bind):
                    placed[decision.pod.name] = decision.node
            self.now += 0.01
        return placed

    def note(self, decision):
        if isinstance(decision, Bind):
            self.waits.pop(decision.pod.name, None)
        elif isinstance(decision, Evict):
            self.evicted.append(decision.victim.name)
        else:
            self.waits[decision.pod.name] = decision

    def evaluate(self, pod, profile=None):
        self.add(pod)
        record = self.pod(f"{pod['metadata']['namespace']}/{pod['metadata']['name']}")
        return Evaluation(self.cluster, record, profile or self.engine.profile)

    def feasible(self, pod, profile=None):
        feasible = self.evaluate(pod, profile).feasible
        return {node.name for slot, node in self.cluster.nodes.records.items() if feasible[slot]}

    def scores(self, pod, rule):
        """One rule's weighted score on each feasible node."""
        evaluation = self.evaluate(pod)
        scores = evaluation.scores()[rule] + 0 * evaluation.feasible
        nodes = self.cluster.nodes.records.items()
        return {node.name: int(scores[slot]) for slot, node in nodes if evaluation.feasible[slot]}


def _key(name):
    return name if "/" in name else f"default/{name}"
