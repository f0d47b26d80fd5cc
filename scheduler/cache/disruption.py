"""Disruption budgets, and how many more evictions each allows."""

from dataclasses import dataclass, field

from scheduler.cache.columns import Slots
from scheduler.cache.memo import Memo
from scheduler.cache.presence import Presence
from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.record import PodRecord
from scheduler.model.selectors import EVERYTHING, Selector, compile_selector
from scheduler.model.workloads import PodDisruptionBudget


@dataclass(eq=False, slots=True)
class DisruptionBudget:
    key: str
    selector: Selector
    stated: int = 0
    """`status.disruptionsAllowed`."""
    already_disrupted: frozenset[str] = frozenset()
    charged: set[PodRecord] = field(default_factory=set)
    """Loadline's victims that the status cannot have counted yet."""
    shields: set[PodRecord] = field(default_factory=set)

    @property
    def allowance(self) -> int:
        return self.stated - len(self.charged)


class DisruptionBudgets:
    def __init__(self, slots: Slots) -> None:
        self.by_key: dict[str, DisruptionBudget] = {}
        self.shielded = Presence(slots)
        """The amounts of the pods that searches have found under a budget that allows nothing."""
        self._shield_of: dict[PodRecord, DisruptionBudget] = {}
        self._index: SelectorIndex[str] = SelectorIndex()
        self._selecting = Memo(16_384)

    def put(self, key: str, obj: PodDisruptionBudget | None) -> None:
        namespaces, budget = [key.partition("/")[0]], self.by_key.get(key)
        selector = compile_selector(obj.spec.selector) if obj else EVERYTHING
        if budget and budget.selector != selector:
            self._index.remove(self.by_key.pop(key).selector, namespaces, key)
            self._selecting.clear()
            self._lower_shields(budget)
        # As in kube-scheduler, an empty selector guards nothing.
        if obj and selector != EVERYTHING:
            if key not in self.by_key:
                self.by_key[key] = DisruptionBudget(key, selector)
                self._index.add(selector, namespaces, key)
                self._selecting.clear()
            budget = self.by_key[key]
            budget.stated = obj.status.disruptions_allowed
            budget.already_disrupted = frozenset(obj.status.disrupted_pods)
            budget.charged = {pod for pod in budget.charged if pod.placed and not pod.terminating}
            if budget.allowance > 0 or budget.already_disrupted:
                self._lower_shields(budget)

    def selecting(self, pod: PodRecord) -> list[DisruptionBudget]:
        if not self.by_key:
            return []
        # Replicas share their labels. The memo keeps them alive, so that no others can get their id.
        key = pod.namespace, id(pod.labels)
        known = self._selecting.find(key) or self._selecting.get(key, lambda: (pod.labels, self._find(pod)))
        budgets: list[DisruptionBudget] = known[1]
        return budgets

    def guarding(self, pod: PodRecord) -> list[DisruptionBudget]:
        """Those whose allowance its eviction would take from. kube-scheduler exempts a pod with no labels."""
        budgets = self.selecting(pod) if pod.labels and not pod.evicting else []
        for budget in budgets:
            if budget.already_disrupted:
                return [each for each in budgets if pod.name not in each.already_disrupted]
        return budgets

    def charge(self, pod: PodRecord, charged: bool) -> None:
        self.unshield(pod)
        for budget in self.selecting(pod):
            if charged and pod.labels and not (pod.terminating or pod.name in budget.already_disrupted):
                budget.charged.add(pod)
            else:
                budget.charged.discard(pod)
                if budget.allowance > 0:
                    self._lower_shields(budget)

    def shield(self, pod: PodRecord, budget: DisruptionBudget) -> None:
        """Notes that a placed pod is guarded by this budget, which allows nothing."""
        if pod not in self._shield_of:
            self._shield_of[pod] = budget
            budget.shields.add(pod)
            self.shielded.count_amounts(pod, 1)

    def unshield(self, pod: PodRecord) -> None:
        if budget := self._shield_of.pop(pod, None):
            budget.shields.remove(pod)
            self.shielded.count_amounts(pod, -1)

    def _find(self, pod: PodRecord) -> list[DisruptionBudget]:
        budgets = map(self.by_key.__getitem__, sorted(self._index.candidates(pod.namespace, pod.labels)))
        return [each for each in budgets if each.selector.matches(pod.labels)]

    def _lower_shields(self, budget: DisruptionBudget) -> None:
        for pod in list(budget.shields):
            self.unshield(pod)
