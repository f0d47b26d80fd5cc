"""Disruption budgets, and how many more evictions each allows."""

from dataclasses import dataclass, field

from scheduler.cache.memo import Memo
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

    @property
    def allowance(self) -> int:
        return self.stated - len(self.charged)


class DisruptionBudgets:
    def __init__(self) -> None:
        self.by_key: dict[str, DisruptionBudget] = {}
        self._index: SelectorIndex[str] = SelectorIndex()
        self._selecting = Memo(16_384)

    def put(self, key: str, obj: PodDisruptionBudget | None) -> None:
        namespaces, budget = [key.partition("/")[0]], self.by_key.get(key)
        selector = compile_selector(obj.spec.selector) if obj else EVERYTHING
        if budget and budget.selector != selector:
            self._index.remove(self.by_key.pop(key).selector, namespaces, key)
            self._selecting.clear()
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

    def selecting(self, pod: PodRecord) -> list[DisruptionBudget]:
        def find() -> list[DisruptionBudget]:
            budgets = map(self.by_key.__getitem__, sorted(self._index.candidates(pod.namespace, pod.labels)))
            return [each for each in budgets if each.selector.matches(pod.labels)]

        return self._selecting.get((pod.namespace, *pod.labels.items()), find) if self.by_key else []

    def guarding(self, pod: PodRecord) -> list[DisruptionBudget]:
        """Those whose allowance its eviction would take from. kube-scheduler exempts a pod with no labels."""
        budgets = self.selecting(pod) if pod.labels and not pod.evicting else []
        for budget in budgets:
            if budget.already_disrupted:
                return [each for each in budgets if pod.name not in each.already_disrupted]
        return budgets

    def charge(self, pod: PodRecord, charged: bool) -> None:
        for budget in self.selecting(pod):
            if charged and pod.labels and not (pod.terminating or pod.name in budget.already_disrupted):
                budget.charged.add(pod)
            else:
                budget.charged.discard(pod)
