"""Loadline's engine: asked about a pod, then made to follow kube-scheduler, which breaks ties at random."""

import random
from dataclasses import dataclass, field

import msgspec
import numpy as np

from scheduler.cache.storage.store import claim_keys
from scheduler.engine.decisions import Bind
from scheduler.engine.engine import Engine
from scheduler.engine.eviction.rights import evictable_by
from scheduler.engine.eviction.search import Search
from scheduler.engine.kinds import KINDS
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.streak import Streak
from scheduler.engine.placer import Placer
from scheduler.model.policy import Policy, Preemption
from scheduler.rules.registry import DEFAULT_PROFILE
from tests.parity.oracle import Answer


@dataclass
class OwnAnswer(Answer):
    costs: dict[str, tuple] = field(default_factory=dict)
    """How each node with victims ranks. Equal costs are a tie."""
    ambiguous: set[str] = field(default_factory=set)
    """Nodes on which two possible victims have the same priority and start time."""
    over_budget: set[str] = field(default_factory=set)
    """Nodes whose victims break a disruption budget."""
    reasons: set[str] = field(default_factory=set)
    """Why nodes were refused, even if others fit."""
    held_back: bool = False
    victims_share_a_claim: bool = False
    short_cut: dict[str, float] | None = None
    """For a replica, the streak's total on each node that it finds feasible."""


def key_of(obj):
    metadata = obj["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if "namespace" in metadata else metadata["name"]


class Subject:
    profile = DEFAULT_PROFILE

    def __init__(self, seed):
        self._rng = random.Random(seed)
        self._engine = Engine("loadline", clock=lambda: 0.0, rng=self._rng)
        self._engine.set_policy(Policy(preemption=Preemption.ALL))
        self.cluster = self._engine.cluster
        self._placer = Placer(self.cluster, self._engine.profile, self._engine.queue, lambda: 0.0, self._rng)
        self._streak, self._short_cuts = Streak(self.cluster, self.profile), {}
        self.objects = {}
        """What it has been told, by kind and key."""

    def observe(self, obj):
        self.objects[obj["kind"], key_of(obj)] = obj
        self._engine.observe(msgspec.convert(obj, KINDS[obj["kind"]]))

    def remove(self, key):
        del self.objects["Pod", key]
        self._engine.remove("Pod", key)

    def nominations(self):
        return {pod.key: hold.node for pod, hold in self.cluster.holds.items()}

    def answer(self, key):
        """Makes the real decision, and undoes it."""
        profile = self.profile
        cluster, pod = self.cluster, self.cluster.pods[key]
        # Before any trial, since a trial ends a streak.
        if key not in self._short_cuts:
            self._short_cuts = {key: self._short_cut(pod)}
        evaluation = Evaluation(cluster, pod, profile)
        answer = OwnAnswer(reasons=set(evaluation.histogram()), held_back=bool(np.any(evaluation.held_back)))
        answer.short_cut = self._short_cuts[key]
        if evaluation.fits:
            self._score(evaluation, answer)
        else:
            self._search(evaluation, answer)

        engine = Engine("loadline", clock=lambda: 0.0, rng=self._rng, profile=profile, cluster=cluster)
        engine.queue.add(pod)
        with cluster.trial():
            first, *evictions = engine.decide_pod(pod)
        if isinstance(first, Bind):
            answer.node = first.node
        else:
            answer.node, answer.message = first.nominated_to, first.message
            if "not eligible" in answer.message:
                answer.victims.clear()
        if evictions:
            # Those that are leaving already get no eviction.
            leaving = {each for each in answer.victims[answer.node] if cluster.pods[each].is_victim}
            answer.victims[answer.node] = leaving | {each.victim.key for each in evictions}
        return answer

    def follow(self, key, theirs):
        pod, slot = self.cluster.pods[key], self.cluster.nodes.slot_of(theirs.node)
        if not theirs.message:
            self._placer.bind(pod, slot)
            self._streak.placed(pod, slot)
            seen = self.objects["Pod", key]
            self.objects["Pod", key] = seen | {"spec": seen["spec"] | {"nodeName": theirs.node}}
        elif victims := [self.cluster.pods[each] for each in theirs.victims.get(theirs.node, ())]:
            for eviction in self._placer.nominate(pod, slot, victims, pod.priority):
                self.cluster.set_evicting(eviction.victim, False)

    def _short_cut(self, pod):
        totals = self._streak.totals(pod)
        self._streak.best_slot(pod, self._rng)
        if totals is None:
            return None
        return {
            self.cluster.slots.names[slot]: totals[slot].item() for slot in np.flatnonzero(totals > -np.inf)
        }

    def _score(self, evaluation, answer):
        names, slots = self.cluster.slots.names, evaluation.feasible.nonzero()[0].tolist()
        hold = self.cluster.holds.get(evaluation.pod)
        if len(slots) == 1 or (hold and hold.node in [names[slot] for slot in slots]):
            return
        for rule, scores in evaluation.scores().items():
            scores = np.broadcast_to(scores, len(names))
            answer.scores[rule] = {names[slot]: scores[slot].item() for slot in slots}

    def _search(self, evaluation, answer):
        def lower(other):
            return other.priority < evaluation.pod.priority

        for candidate in Search(evaluation, evictable_by(self.cluster, evaluation.pod)).candidates():
            node = self.cluster.slots.names[candidate.slot]
            answer.victims[node] = {victim.key for victim in candidate.victims}
            answer.costs[node] = (candidate.harm, candidate.victims[0].start_time)
            ranks = [
                (each.priority, each.start_time)
                for each in self.cluster.pods_on[candidate.slot]
                if lower(each)
            ]
            if len(set(ranks)) < len(ranks):
                answer.ambiguous.add(node)
            claims = [key for victim in candidate.victims for key in claim_keys(victim)]
            answer.victims_share_a_claim |= len(set(claims)) < len(claims)
            if candidate.budget_violations:
                answer.over_budget.add(node)
