"""Objects go in and decisions come out."""

import random
from collections.abc import Callable, Iterator
from itertools import chain

from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.store import CLAIM
from scheduler.cache.devices.work import Unfinished
from scheduler.cache.gangs import gang_key
from scheduler.cache.holds import Hold
from scheduler.cache.nodes import NodeRecord
from scheduler.cache.peers import PodQuery, TooManyPods
from scheduler.engine.decisions import SCHEDULER_ERROR, UNSCHEDULABLE, Bind, Decision, Evict, Steps, Wait
from scheduler.engine.eviction.leaving import leaving_for
from scheduler.engine.gangs.placer import GangPlacer
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placer import Placer
from scheduler.engine.recent import RecentPlacements
from scheduler.engine.searches import Finding, LongSearch
from scheduler.engine.waiting.entry import Entry
from scheduler.engine.waiting.queue import Queue
from scheduler.engine.waiting.search_line import SearchLine
from scheduler.engine.waiting.time_share import TimeShare
from scheduler.model.meta import Object
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.policy import BrokenPolicy, Policy
from scheduler.model.record import PodRecord, record_of
from scheduler.rules.devices.held import name_held_devices
from scheduler.rules.profile import Profile
from scheduler.rules.registry import DEFAULT_PROFILE

# A gang member's room outlasts a passing refusal, but not one that keeps coming.
_REFUSALS_THAT_KEEP_ROOM = 3
_EVICTION_PATIENCE_SECONDS = 1.0
# With more, the first would be forgotten before the last was counted.
_MOST_SLOW_COUNTS = 200
_TOO_MANY_TERMS = f"over {_MOST_SLOW_COUNTS} of its affinity and spread terms each select thousands of pods"
_CLAIM_SECONDS = 5.0
_TEMPLATE_SECONDS = 30.0
_SELECTOR_BURST_SECONDS = 1.5
_SLOW_SELECTORS = "Loadline is still working out which devices could serve this pod"

Step = Decision | LongSearch | None


class DecisionError(Exception):
    """A fault of Loadline's own. The pod backs off, and the engine can go on."""

    def __init__(self, pod: PodRecord) -> None:
        super().__init__(f"Loadline failed while deciding {pod.key}")
        self.pod = pod


class Engine:
    def __init__(
        self,
        scheduler_name: str,
        *,
        clock: Callable[[], float],
        rng: random.Random,
        takes: Callable[[PodRecord], bool] | None = None,
        profile: Profile = DEFAULT_PROFILE,
        cluster: Cluster | None = None,
    ) -> None:
        """`takes` picks the unbound pods to schedule; by default, those that name this scheduler.

        With `cluster`, it decides in another engine's cache, as a rehearsal does.
        """
        self.scheduler_name, self.profile = scheduler_name, profile
        self.cluster = cluster or Cluster(profile.allocators)
        self.queue = Queue(self.cluster, clock)
        self.search_line = SearchLine(self.cluster, self.queue, clock)
        self.takes = takes or (lambda pod: pod.scheduler_name == scheduler_name)
        self._clock = clock
        self._placer = Placer(self.cluster, profile, self.queue, clock, rng)
        self._gang_placer = GangPlacer(self._placer)
        self.search_limit, self.counts = self._placer.search_limit, self._placer.counts
        self.recent = RecentPlacements(clock)
        self._underway: str | None = None
        """The gang whose decision is being recorded in steps."""
        self._is_overtaken = False
        self._selector_share = TimeShare(_SELECTOR_BURST_SECONDS)

    def set_policy(self, policy: Policy | BrokenPolicy) -> None:
        self.cluster.set_policy(policy)

    def observe(self, obj: Object) -> None:
        """An object of any kind in `kinds.KINDS` was added or updated."""
        if isinstance(obj, Pod):
            self.observe_pod(record_of(obj))
        elif isinstance(obj, Node):
            self.cluster.put_node(obj.metadata.name, NodeRecord.of(obj))
        else:
            self._put_object(type(obj).__name__, obj.metadata.key, obj)

    def observe_pod(self, seen: PodRecord) -> PodRecord:
        cluster = self.cluster
        old = cluster.pods.get(seen.key)
        if old and old.uid != seen.uid:
            self.remove("Pod", seen.key)
            old = None
        changed = old is None or not old.counts_like(seen) or old.finished != seen.finished
        bound_by_another = bool(old and seen.bound_to and not old.placed)
        former_gang = gang_key(old) if old and changed else None
        waits = not (seen.bound_to or seen.terminating or seen.finished)
        if old and seen.bound_to and not old.bound_to:
            if self.takes(seen):
                self.recent.add(old)
            if cluster.devices.needs(old):
                self._placer.devices_bound(old)
        if not waits:
            self.counts.settle(seen)
        pod = cluster.put_pod(seen)
        if not waits:
            self.queue.remove(pod)
        elif not self.takes(pod):
            self.queue.remove(pod)
            self.follow_nomination(pod)
        elif changed and not pod.placed:
            if old is None and pod.nominated_to:
                cluster.hold(pod, Hold(pod.nominated_to))
            self.queue.add(pod)
            self.search_line.overtake(pod)
        if changed or bound_by_another:
            for gang in {former_gang, gang_key(pod)}:
                self._reconsider(gang)
        return pod

    def remove(self, kind: str, key: str) -> None:
        if kind == "Pod":
            if pod := self.cluster.pods.get(key):
                self.counts.settle(pod)
                self.cluster.remove_pod(key)
                self.queue.remove(pod)
                self.recent.forget(pod)
                self._reconsider(gang_key(pod))
        elif kind == "Node":
            self.cluster.put_node(key, None)
            for waiting in list(self.cluster.holds.on.get(self.cluster.slots.index.get(key, -1), ())):
                if waiting in self.queue.entries:
                    self.cluster.release_hold(waiting)
                    self.queue.add(waiting)
        else:
            self._put_object(kind, key, None)

    def claim_changed(self, key: str) -> None:
        for pod in self.cluster.devices.naming.get(key, ()):
            if pod in self.queue.entries and not pod.placed:
                self.queue.add(pod, first=self._completes_gang(pod))
                self.search_line.overtake(pod)
                self._reconsider(gang_key(pod))

    def follow_nomination(self, pod: PodRecord) -> None:
        """For a pod that is decided elsewhere. Its nomination counts as one of this engine's."""
        if pod.nominated_to and not pod.placed:
            self.cluster.hold(pod, Hold(pod.nominated_to))
        else:
            self.cluster.release_hold(pod)

    def evaluate(self, pod: PodRecord) -> Evaluation:
        return Evaluation(self.cluster, pod, self.profile)

    def decide(self) -> tuple[PodRecord, Iterator[Step]] | None:
        """Begins to decide the next pod, or its whole gang. None when no pod is due.

        The steps must be gone through before the next call. After a `LongSearch`, its result goes to
        `search_line.finish`, and a later call resumes that decision.
        """
        pod, finding = self.search_line.resume() or (self.queue.pop(), None)
        return (pod, self._steps(pod, finding)) if pod else None

    def decide_pod(self, pod: PodRecord) -> list[Decision]:
        """Decides a queued pod that is not placed, out of its turn and with no limit on time."""
        self.queue.take(pod)
        return list(filter(None, self._decide(pod, None)))

    def not_bound(self, pod: PodRecord, *, refused: bool) -> None:
        """An assumed pod's binding certainly did not land. Frees the room, once."""
        if not pod.assumed:
            return
        node = self.cluster.node_of(pod)
        self.cluster.unplace(pod)
        entry = self.queue.entries.get(pod)
        if entry is None:
            return
        if not refused:
            self.queue.add(pod, first=self._completes_gang(pod))
            return
        self.queue.back_off(pod, first=self._completes_gang(pod))
        if self._completes_gang(pod) and entry.errors <= _REFUSALS_THAT_KEEP_ROOM:
            self.cluster.hold(pod, Hold(node))

    def still_wants(self, eviction: Evict) -> bool:
        """Whether the node that it is for is still held. A gang's members may trade theirs."""
        holds, gang = self.cluster.holds, self.cluster.gangs.of(eviction.preemptor)
        heirs = chain([eviction.preemptor], gang.waiting if gang else ())
        return eviction.victim.placed and eviction.nominated_to in map(holds.nomination, heirs)

    def not_evicted(self, eviction: Evict) -> None:
        self.cluster.set_evicting(eviction.victim, False)
        if eviction.preemptor in self.queue.entries and not eviction.preemptor.placed:
            self.cluster.release_hold(eviction.preemptor)
            self.queue.back_off(eviction.preemptor)

    def search_failed(self) -> None:
        for each in self.search_line.give_up():
            self._back_off(each)

    def take_over(self) -> None:
        """Starts afresh from what the API server says, since another replica may have been deciding.

        A pod that is still assumed stays so, since its binding may yet land.
        """
        cluster, entries = self.cluster, self.queue.entries
        for pod in list(cluster.leaving):
            cluster.set_evicting(pod, False)
        self._gang_placer = GangPlacer(self._placer)
        self.search_line.abandon()
        for pod in [pod for pod in entries if (pod.nominated_to or pod in cluster.holds) and not pod.placed]:
            if cluster.nodes.slot_of(pod.nominated_to) is None:
                cluster.release_hold(pod)
            else:
                cluster.hold(pod, Hold(pod.nominated_to))
        name_held_devices(cluster, [pod for pod in cluster.holds if pod in entries])
        self.queue.start_afresh()
        for key in [key for key, gang in cluster.gangs.by_key.items() if gang.placed and gang.waiting]:
            self._reconsider(key)

    def _steps(self, pod: PodRecord, finding: Finding | None) -> Iterator[Step]:
        entry, began = self.queue.entries[pod], self._clock()
        if self.search_line.keeps(pod):
            return
        if entry.wait and self._has_undeleted_victims(pod):
            # Each victim that goes would otherwise have its preemptor rewrite its status.
            self.queue.park(
                entry.wait, entry.wakes, entry.sieve, _EVICTION_PATIENCE_SECONDS, first=entry.resumes_first
            )
            return
        if pod.claims and self._awaits_claims_quietly(entry):
            return
        self._underway, self._is_overtaken = gang_key(pod), False
        refused, in_vain = [], True
        try:
            for step in self._decide(pod, finding):
                if isinstance(step, Wait):
                    refused.append(step.pod)
                elif step:
                    in_vain = False
                    entry.has_evicted |= isinstance(step, Evict) and not step.awaits
                    if isinstance(step, Bind):
                        self.recent.add(step.pod)
                paused = self._clock()
                yield step
                began += self._clock() - paused
            entry.slow_counts = 0
        except LongSearch as search:
            if self.search_line.join(pod):
                yield search
        except TooManyPods as many:
            in_vain = False
            yield from self._count_first(entry, many.query)
        except Unfinished:
            in_vain = False
            yield self._put_off(entry, began)
        except Exception as error:
            # One odd pod must not stop the others.
            self.not_bound(pod, refused=False)
            self._back_off(pod)
            raise DecisionError(pod) from error
        finally:
            gang, self._underway = self._underway, None
        if in_vain:
            self.queue.charge(began)
            self.queue.rest(refused, self._clock() - began + (finding.seconds if finding else 0))
            if finding and finding.changes & entry.wakes:
                self.queue.retry(pod)
        if self._is_overtaken:
            self._reconsider(gang)

    def _awaits_claims_quietly(self, entry: Entry) -> bool:
        """A claim comes a moment after its pod as a rule, and a condition would call an autoscaler."""
        pod, devices = entry.pod, self.cluster.devices
        is_being_made = any(each.template for each in pod.claims)
        left = entry.since + (_TEMPLATE_SECONDS if is_being_made else _CLAIM_SECONDS) - self._clock()
        if left <= 0 or devices.unavailable or not (missing := devices.missing(pod)):
            return False
        entry.attempts -= 1
        self.queue.park(Wait(pod, UNSCHEDULABLE, missing), 0, None, left)
        return True

    def _put_off(self, entry: Entry, began: float) -> Wait | None:
        """Its selectors are run a slice at a time. Once that has taken long, other pods go first."""
        now = self._clock()
        self._selector_share.charge(began, now)
        if self._selector_share.spent(now) <= 1:
            self.queue.add(entry.pod, first=entry.resumes_first)
            return None
        wait = Wait(entry.pod, SCHEDULER_ERROR, _SLOW_SELECTORS, self.cluster.holds.nomination(entry.pod))
        self.queue.park(wait, 0, None, self._selector_share.free_from - now, first=entry.resumes_first)
        return wait

    def _count_first(self, entry: Entry, query: PodQuery) -> Steps:
        """Counts the pods that one of its selectors matches, and has it decided anew."""
        entry.slow_counts += 1
        if entry.slow_counts > _MOST_SLOW_COUNTS:
            entry.slow_counts = 0
            self.queue.back_off(entry.pod)
            yield Wait(entry.pod, SCHEDULER_ERROR, _TOO_MANY_TERMS)
            return
        yield from self.cluster.placed.peers.count_in_steps(query, self.cluster.pods_on)
        if entry.pod in self.queue.entries and not entry.pod.placed:
            self.queue.add(entry.pod, first=entry.resumes_first)

    def _back_off(self, pod: PodRecord) -> None:
        if pod in self.queue.entries:
            self.queue.back_off(pod)

    def _decide(self, pod: PodRecord, finding: Finding | None) -> Steps:
        # A member counts only once its claims exist.
        gang = None if pod.claims and self.cluster.devices.missing(pod) else self.cluster.gangs.of(pod)
        # Its finding would be lost, were the decision put off again.
        with self.search_limit.hurried(devices_too=finding is None):
            return self._gang_placer.decide(gang, pod, finding) if gang else self._placer.decide(pod, finding)

    def _put_object(self, kind: str, key: str, obj: Object | None) -> None:
        before = self.cluster.gangs.groups.get(key)
        self.cluster.put_object(kind, key, obj)
        if kind == CLAIM:
            self.claim_changed(key)
        after = self.cluster.gangs.groups.get(key)
        if (before and before.spec) != (after and after.spec):
            self._reconsider(key)

    def _completes_gang(self, pod: PodRecord) -> bool:
        gang = self.cluster.gangs.of(pod)
        return bool(gang and gang.placed and (self.cluster.gangs.shortfall(gang) or 0) > 0)

    def _has_undeleted_victims(self, pod: PodRecord) -> bool:
        """Its own, or those of the rest of its gang."""
        holds, gang = self.cluster.holds, gang_key(pod)
        node = holds.nomination(pod)
        if gang and node:
            undeleted = (each for each in self.cluster.leaving if not each.terminating)
            return any(gang_key(heir) == gang for each in undeleted for heir in holds.on.get(each.slot, ()))
        return not all(each.terminating for each in leaving_for(self.cluster, pod, node))

    def _reconsider(self, key: str | None) -> None:
        """Deciding one waiting member decides them all."""
        if key is None:
            return
        self.search_line.overtake(key)
        self._is_overtaken |= key == self._underway
        gang = self.cluster.gangs.by_key.get(key)
        if member := next(filter(self.queue.entries.__contains__, gang.waiting if gang else ()), None):
            self.queue.add(member, first=self._completes_gang(member))
        else:
            self._gang_placer.forget(key)
