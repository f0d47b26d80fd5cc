"""Small, full clusters with a preemptor, and what is right on them, worked out by trying everything.

Nothing here uses the engine.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from tests.support.objects import disruption_budget, gang_labels, namespace, node, pod, policy

GPU, LICENCE = "example.com/gpu", "example.com/license"


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    requests: Counter
    priority: int
    namespace: str
    labels: dict = field(default_factory=dict)
    node: str | None = None
    scheduler: str = "loadline"
    pool: str | None = None

    def manifest(self):
        return pod(
            self.name,
            requests=self.requests,
            priority=self.priority,
            namespace=self.namespace,
            labels=self.labels,
            node=self.node,
            scheduler=self.scheduler,
            nodeSelector={"pool": self.pool} if self.pool else {},
        )


class Scene:
    def __init__(self, rng):
        self._rng = rng
        self.nodes = {
            f"n{i}": Counter({"cpu": rng.choice([4, 4, 6]), GPU: rng.choice([2, 4])})
            for i in range(rng.randint(2, 4))
        }
        self.pools = {name: rng.choice("ppq") for name in self.nodes}
        self.mode = rng.choice(["OwnPods", "All", "All"])
        self.allowances = {app: rng.choice([0, 1, 1, 2]) for app in "xy" if rng.random() < 0.8}
        self.placed = []
        for name in self.nodes:
            self._fill(name)
        used = self._total(each for each in self.placed if each.namespace == "team")
        self.budget = max(used[GPU] + rng.randint(0, 1), 1) if rng.random() < 0.5 else None
        self.licences = max(self._total(self.placed)[LICENCE] + rng.randint(0, 1), 1)
        count = rng.choice([1, 1, 2, 3, 3, 4])
        self.minimum = rng.randint(max(1, count - 1), count)
        self.alike = count == 1 or rng.random() < 0.6
        labels, priority = gang_labels("job", self.minimum) if count > 1 else {}, rng.choice([2, 3, 3])
        kinds = [(self._requests(), rng.choice([None, None, None, "p"])) for _ in range(count)]
        self.waiting = [
            Workload(f"w{i}", requests, priority, "team", labels, pool=pool)
            for i, (requests, pool) in enumerate([kinds[0]] * count if self.alike else kinds)
        ]

    def manifests(self):
        budgets = [{"namespaceSelector": {"matchLabels": {"team": "yes"}}, "requests": {GPU: self.budget}}]
        return [
            policy(
                preemption=self.mode,
                clusterResources={LICENCE: self.licences},
                budgets=budgets if self.budget else [],
            ),
            namespace("team", {"team": "yes"}),
            *(
                node(name, size["cpu"], resources={GPU: size[GPU]}, labels={"pool": self.pools[name]})
                for name, size in self.nodes.items()
            ),
            *(
                disruption_budget(app, allowed, {"app": app}, "team")
                for app, allowed in self.allowances.items()
            ),
            *(each.manifest() for each in (*self.placed, *self.waiting)),
        ]

    @property
    def evictable(self):
        lower = (each for each in self.placed if each.priority < self.waiting[0].priority)
        return {each for each in lower if self.mode == "All" or each.scheduler == "loadline"}

    def fits(self, gone):
        """Whether the minimum could be placed, in any way at all, without these pods."""
        staying = [each for each in self.placed if each not in gone]
        free = {
            name: size - self._total(each for each in staying if each.node == name)
            for name, size in self.nodes.items()
        }
        return any(
            self._within_counters(staying, members) and self._packs(members, free)
            for members in itertools.combinations(self.waiting, self.minimum)
        )

    def overruns(self, gone):
        counts = Counter(self._guard(each) for each in gone)
        return any(counts[app] > allowed for app, allowed in self.allowances.items())

    def fits_within_allowances(self):
        free = {each for each in self.evictable if not self._guard(each)}
        choices = []
        for app, allowed in self.allowances.items():
            guarded = [each for each in self.evictable if self._guard(each) == app]
            choices.append(itertools.combinations(guarded, min(allowed, len(guarded))))
        return any(self.fits(free.union(*chosen)) for chosen in itertools.product(*choices))

    def _guard(self, workload):
        app = workload.labels.get("app")
        return app if workload.namespace == "team" and app in self.allowances else None

    def _within_counters(self, staying, members):
        asked = self._total(members)
        team = self._total(each for each in staying if each.namespace == "team")
        over_budget = self.budget and asked[GPU] and team[GPU] + asked[GPU] > self.budget
        return not over_budget and self._total(staying)[LICENCE] + asked[LICENCE] <= self.licences

    def _packs(self, members, free):
        if not members:
            return True
        first, *rest = members
        return any(
            self._packs(rest, free | {name: left - first.requests})
            for name, left in free.items()
            if first.pool in (None, self.pools[name])
            and all(first.requests[each] <= left[each] for each in ("cpu", GPU))
        )

    def _fill(self, name):
        rng, free = self._rng, self.nodes[name].copy()
        for _ in range(5):
            requests = self._requests()
            if all(requests[each] <= free[each] for each in ("cpu", GPU)):
                free -= requests
                labels = {"app": rng.choice("xxyz")} | rng.choice([{}, {}, {}, gang_labels("running", 2)])
                scheduler = rng.choice(["loadline"] * 5 + ["other"])
                space = rng.choice(["team"] * 3 + ["default"])
                self.placed.append(
                    Workload(
                        f"p{len(self.placed)}",
                        requests,
                        rng.choice([0, 0, 1, 1, 2]),
                        space,
                        labels,
                        name,
                        scheduler,
                    )
                )

    def _requests(self):
        rng = self._rng
        return +Counter(
            {
                "cpu": rng.choice([1, 1, 2, 3]),
                GPU: rng.choice([0, 0, 1, 2]),
                LICENCE: int(rng.random() < 0.15),
            }
        )

    @staticmethod
    def _total(workloads):
        return sum((each.requests for each in workloads), Counter())
