"""Use of what belongs to no node: budgets and cluster resources."""

from collections import Counter
from collections.abc import Mapping

from scheduler.cache.columns import bump
from scheduler.model.meta import Amounts
from scheduler.model.policy import Budget
from scheduler.model.selectors import Labels


class SharedUse:
    def __init__(self) -> None:
        self.total: Counter[str] = Counter()
        self.by_budget: dict[str, Counter[str]] = {}
        self._by_namespace: dict[str, Counter[str]] = {}
        self._budgets_of: dict[str, tuple[Budget, ...]] = {}

    def budgets_of(self, namespace: str) -> tuple[Budget, ...]:
        return self._budgets_of.get(namespace, ())

    def namespaces_of(self, budget: Budget) -> frozenset[str]:
        return frozenset(name for name, budgets in self._budgets_of.items() if budget in budgets)

    def count(self, namespace: str, amounts: Amounts, sign: int) -> None:
        own = self._by_namespace.get(namespace)
        if own is None:
            own = self._by_namespace[namespace] = Counter()
        for sums in (
            self.total,
            own,
            *[self.by_budget[each.name] for each in self.budgets_of(namespace)],
        ):
            for resource, amount in amounts.items():
                bump(sums, resource, sign * amount)
        if not own:
            del self._by_namespace[namespace]

    def set_budgets(self, budgets: tuple[Budget, ...], namespaces: Mapping[str, Labels]) -> None:
        self.by_budget = {each.name: Counter() for each in budgets}
        self._budgets_of = {}
        for name, labels in namespaces.items():
            self.assign(name, labels, budgets)

    def assign(self, namespace: str, labels: Labels | None, budgets: tuple[Budget, ...]) -> None:
        """Moves a namespace's use to the budgets that select it now. With no labels, it is gone."""
        own = self._by_namespace.get(namespace, Counter())
        for budget in self._budgets_of.pop(namespace, ()):
            self.by_budget[budget.name] -= own
        if labels is not None:
            self._budgets_of[namespace] = tuple(
                each for each in budgets if each.namespace_selector.matches(labels)
            )
            for budget in self._budgets_of[namespace]:
                self.by_budget[budget.name].update(own)
