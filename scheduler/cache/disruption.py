"""Disruption budgets, and how many more evictions each allows."""

from dataclasses import dataclass, field

from scheduler.cache.memo import Memo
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
        self.by_namespace: dict[str, dict[str, DisruptionBudget]] = {}
        self._selecting = Memo(16_384)

    def put(self, key: str, obj: PodDisruptionBudget | None) -> None:
        namespace, _, name = key.partition("/")
        budgets = self.by_namespace.setdefault(namespace, {})
        selector = compile_selector(obj.spec.selector) if obj else EVERYTHING
        if name in budgets and budgets[name].selector != selector:
            del budgets[name]
            self._selecting.clear()
        # As in kube-scheduler, an empty selector guards nothing.
        if obj and selector != EVERYTHING:
            if name not in budgets:
                budgets[name] = DisruptionBudget(key, selector)
                self._selecting.clear()
            budget = budgets[name]
            budget.stated = obj.status.disruptions_allowed
            budget.already_disrupted = frozenset(obj.status.disrupted_pods)
            budget.charged = {pod for pod in budget.charged if pod.placed and not pod.terminating}
        if not budgets:
            del self.by_namespace[namespace]

    def selecting(self, pod: PodRecord) -> list[DisruptionBudget]:
        budgets = self.by_namespace.get(pod.namespace)
        if not budgets:
            return []
        return self._selecting.get(
            (pod.namespace, *pod.labels.items()),
            lambda: [each for each in budgets.values() if each.selector.matches(pod.labels)],
        )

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
