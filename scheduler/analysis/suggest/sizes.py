"""Changes of a pod's size. Each is a cap on every container, so the largest containers give way first."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.analysis.suggest.edits import Edit, with_containers
from scheduler.model.demand import container_requests
from scheduler.model.figures import noun, settable, told_apart
from scheduler.model.meta import Quantities
from scheduler.model.pod import Container, PodSpec, Resources
from scheduler.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    HUGE_PAGES_PREFIX,
    MEMORY,
    PODS,
    QuantityError,
    amount,
    from_milli,
    to_quantity,
)
from scheduler.model.record import PodRecord

_MI = 2**20
# The steps in which amounts are suggested, and the least that is worth suggesting.
_STEPS = {CPU: 10, MEMORY: _MI, EPHEMERAL_STORAGE: _MI}
_LEAST = {CPU: 10, MEMORY: 16 * _MI, EPHEMERAL_STORAGE: 16 * _MI}
# For a container that must have a limit and has no request to take it from.
_NOMINAL = {CPU: "100m", MEMORY: "128Mi", EPHEMERAL_STORAGE: "1Gi"}
_WHOLE_POD = "the pod"


class Cap(NamedTuple):
    side: str
    """`requests` or `limits`."""
    resource: str
    value: int
    largest: int
    """The value at which it would change nothing."""

    @property
    def kind(self) -> str:
        return "Request" if self.side == "requests" else "Limit"

    @property
    def cost(self) -> float:
        share = 1 - self.value / self.largest
        return 2 * share if self.side == "requests" else share

    def of_spec(self, spec: PodSpec) -> PodSpec:
        spec = with_containers(spec, lambda each: replace(each, resources=self._capped(each.resources, 0)))
        if spec.resources:
            # The API server refuses a pod-level amount below the containers' total.
            total = from_milli(self.resource, container_requests(spec).get(self.resource, 0))
            spec.resources = self._capped(spec.resources, total)
        return spec

    def text(self, before: list[PodSpec], after: list[PodSpec]) -> str:
        owners: dict[tuple[int, int], dict[str, None]] = {}
        for old_spec, new_spec in zip(before, after, strict=True):
            new = _amounts(new_spec, self.side, self.resource)
            for owner, old in _amounts(old_spec, self.side, self.resource).items():
                if new[owner] != old:
                    owners.setdefault((old, new[owner]), {})[owner] = None
        alone = all(
            len(each.containers + each.init_containers) == 1 and not each.resources for each in before
        )
        moves = [
            f"from {told_apart(self.resource, old, new)[0]} to {settable(self.resource, new)}"
            + ("" if alone else f" in {' and '.join(names)}")
            for (old, new), names in owners.items()
        ]
        if len(moves) > 3:
            moves = [f"to at most {settable(self.resource, self.value)} in each container"]
        what = self.kind.lower() if self.resource in _STEPS else "request and limit"
        return f"lower the {noun(self.resource)} {what} {' and '.join(moves)}"

    def _capped(self, resources: Resources, floor: int) -> Resources:
        name, requests, limits = self.resource, resources.requests, resources.limits
        value = max(self.value, floor)
        if self.side == "limits":
            request = amount(name, requests.get(name, 0))
            return Resources(requests, _at_most(limits, name, max(value, request)))
        # Only CPU, memory and local storage may have a limit above the request.
        return Resources(
            _at_most(requests, name, value), limits if name in _STEPS else _at_most(limits, name, value)
        )


def step_of(resource: str) -> int:
    if resource.startswith(HUGE_PAGES_PREFIX):
        try:
            return max(1, amount(resource, resource.removeprefix(HUGE_PAGES_PREFIX)))
        except QuantityError:
            return _MI
    return _STEPS.get(resource, 1)


def least_caps(pods: list[PodRecord]) -> Iterator[Cap]:
    """Each request and limit at the least that could be suggested. A limit comes after its request."""
    requested = sorted({name for pod in pods for name in pod.demand.requests} - {PODS})
    for side, resources in (("requests", requested), ("limits", list(_STEPS))):
        for resource in resources:
            amounts = (value for pod in pods for value in _amounts(pod.shape.spec, side, resource).values())
            least, largest = _LEAST.get(resource, step_of(resource)), max(amounts, default=0)
            if least < largest:
                yield Cap(side, resource, least, largest)


def added_limit(resource: str) -> Edit:
    def edit(container: Container) -> Container:
        requests, limits = container.resources.requests, container.resources.limits
        if amount(resource, limits.get(resource, 0)):
            return container
        value = requests[resource] if amount(resource, requests.get(resource, 0)) else _NOMINAL[resource]
        added: Quantities = {resource: value}
        return replace(container, resources=Resources(added | requests, limits | added))

    return Edit(
        "Limit",
        f"give every container a {noun(resource)} limit (its request, or else {_NOMINAL[resource]})",
        0.5,
        lambda spec: with_containers(spec, edit),
    )


def removed_cpu_limit() -> Edit:
    def uncapped(resources: Resources) -> Resources:
        return replace(
            resources, limits={name: each for name, each in resources.limits.items() if name != CPU}
        )

    def edit(spec: PodSpec) -> PodSpec:
        spec = with_containers(spec, lambda each: replace(each, resources=uncapped(each.resources)))
        return replace(spec, resources=spec.resources and uncapped(spec.resources))

    return Edit("Limit", "remove the CPU limit", 1.5, edit)


def _at_most(quantities: Quantities, resource: str, value: int) -> Quantities:
    if amount(resource, quantities.get(resource, 0)) <= value:
        return quantities
    return quantities | {resource: to_quantity(resource, value)}


def _amounts(spec: PodSpec, side: str, resource: str) -> dict[str, int]:
    owners = {f"container {each.name}": each.resources for each in spec.init_containers + spec.containers}
    owners |= {_WHOLE_POD: spec.resources} if spec.resources else {}
    return {owner: amount(resource, getattr(each, side).get(resource, 0)) for owner, each in owners.items()}
