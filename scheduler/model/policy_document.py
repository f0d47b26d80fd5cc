"""Reads a SchedulingPolicy document, from a file or from the cluster, into a `Policy`."""

import re
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Any, TypeVar

from scheduler.model import policy_schema, quantity
from scheduler.model.errors import UserError
from scheduler.model.policy import BrokenPolicy, Budget, MissingLimits, NodePool, Policy, Preemption, Strategy
from scheduler.model.policy_schema import NAME_PATTERN, NAME_RULE, child, shown, suggestion
from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS
from scheduler.model.selectors import Requirement, Selector

_Fields = Mapping[str, Any]
_Number = TypeVar("_Number", int, Fraction)

_MAX_PROBLEMS = 20
_MAX_AMOUNT = 2**63 - 1
_MAX_RATIO = 1_000_000
_DNS_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_PREFIX = rf"{_DNS_LABEL}(\.{_DNS_LABEL}){{0,126}}/"
_LABEL_KEY = re.compile(f"({_PREFIX})?{NAME_PATTERN.strip('^$')}")
# A ResourceQuota's `requests.example.com/gpu` is a name that no pod can ask for.
_EXTENDED_RESOURCE = re.compile(rf"(?!requests\.|limits\.){_PREFIX}{NAME_PATTERN.strip('^$')}")
_HUGE_PAGES = re.compile(rf"{quantity.HUGE_PAGES_PREFIX}[0-9]+[KMG]i")
_LIMITED = (CPU, MEMORY, EPHEMERAL_STORAGE)
_REQUESTED = (*_LIMITED, PODS)


class PolicyError(UserError):
    """Everything that is wrong with a policy, each problem after its field's path."""

    def __init__(self, problems: list[str]) -> None:
        self.problems = problems[:_MAX_PROBLEMS]
        if len(problems) > _MAX_PROBLEMS:
            self.problems.append(f"and {len(problems) - _MAX_PROBLEMS} more")
        super().__init__(" | ".join(self.problems))


def parse_policy(document: Mapping[str, Any]) -> Policy:
    problems: list[str] = []
    spec = (policy_schema.conform(document, policy_schema.DOCUMENT, "", problems) or {}).get("spec", {})
    policy = Policy(
        strategy=Strategy(spec.get("strategy", Policy.strategy)),
        preemption=Preemption(spec.get("preemption", Policy.preemption)),
        gang_reserve_after_seconds=spec.get("gangReserveAfterSeconds", Policy.gang_reserve_after_seconds),
        limit_risk_weight=spec.get("limitRiskWeight", Policy.limit_risk_weight),
        reserve_for_daemon_sets=spec.get("reserveForDaemonSets", Policy.reserve_for_daemon_sets),
        require_cpu_hardcap=spec.get("requireCPUHardcap", Policy.require_cpu_hardcap),
        node_pools=tuple(_pool(*entry, problems) for entry in _named(spec, "nodePools", "pool", problems)),
        cluster_resources=_by_resource(spec, "spec", "clusterResources", (), _amount, problems),
        budgets=tuple(_budget(*entry, problems) for entry in _named(spec, "budgets", "budget", problems)),
    )
    if problems:
        # The fields of another kind of object are not worth listing.
        raise PolicyError([each for each in problems if each.startswith("kind: must")] or problems)
    return policy


def parse_resource(resource: Mapping[str, Any]) -> Policy:
    """The custom resource's own spec. Its metadata is the API server's, and may gain fields."""
    return parse_policy({key: value for key, value in resource.items() if key != "metadata"})


def policy_in_force(document: Mapping[str, Any]) -> Policy | BrokenPolicy:
    """The custom resource's spec if it is valid, or else the last accepted spec that its status keeps."""
    try:
        return parse_resource(document)
    except PolicyError as error:
        broken = BrokenPolicy(str(error))
    accepted = (document.get("status") or {}).get("acceptedSpec")
    try:
        return broken if accepted is None else parse_policy({"spec": accepted})
    except PolicyError:
        return broken


def rejection_of(resource: Mapping[str, Any], in_force: Policy | BrokenPolicy) -> str:
    """What is wrong with the custom resource's spec, and what follows. Empty if it is valid."""
    try:
        parse_resource(resource)
    except PolicyError as error:
        effect = "every pod waits" if isinstance(in_force, BrokenPolicy) else "the last accepted spec applies"
        return f"The SchedulingPolicy {resource['metadata']['name']} is rejected, so {effect}: {error}"
    return ""


class PolicyFollower:
    """`policy_in_force` for each version of the resource in turn.

    A valid spec can be replaced by a broken one before the status has it. The status then keeps an older one.
    """

    def __init__(self) -> None:
        self._uid, self._generation, self._last_valid = "", 0, Policy()

    def in_force(self, resource: Mapping[str, Any]) -> Policy | BrokenPolicy:
        metadata = resource["metadata"]
        try:
            self._last_valid = parse_resource(resource)
        except PolicyError:
            judged = (resource.get("status") or {}).get("observedGeneration", 0)
            if metadata["uid"] != self._uid or judged >= self._generation:
                return policy_in_force(resource)
        else:
            self._uid, self._generation = metadata["uid"], metadata["generation"]
        return self._last_valid


def _named(spec: _Fields, field: str, noun: str, problems: list[str]) -> Iterator[tuple[str, _Fields, str]]:
    """The name, fields and path of each entry in a list."""
    first_use: dict[str, str] = {}
    for index, entry in enumerate(spec.get(field, ())):
        if entry is None:
            continue
        path = f"spec.{field}[{index}]"
        name = entry.get("name", f"{noun}-{index}")
        if first_use.setdefault(name, path) != path:
            problems.append(f"{path}.name: {name} is already the name of {first_use[name]}")
        yield name, entry, path


def _pool(name: str, fields: _Fields, path: str, problems: list[str]) -> NodePool:
    return NodePool(
        name=name,
        node_selector=_selector(fields.get("nodeSelector", {}), f"{path}.nodeSelector", problems),
        pods_per_core=fields.get("podsPerCore", NodePool.pods_per_core),
        reserved=_by_resource(fields, path, "reserved", _REQUESTED, _amount, problems),
        max_limit_ratio=_by_resource(fields, path, "maxLimitRatio", _LIMITED, _ratio, problems),
        missing_limits=MissingLimits(fields.get("missingLimits", NodePool.missing_limits)),
    )


def _budget(name: str, fields: _Fields, path: str, problems: list[str]) -> Budget:
    selector = _selector(fields.get("namespaceSelector", {}), f"{path}.namespaceSelector", problems)
    return Budget(name, selector, _by_resource(fields, path, "requests", _REQUESTED, _amount, problems))


def _selector(fields: _Fields, path: str, problems: list[str]) -> Selector:
    written = {
        child(f"{path}.matchLabels", key): Requirement(key, "In", (value,))
        for key, value in fields.get("matchLabels", {}).items()
        if value is not None
    }
    for index, each in enumerate(fields.get("matchExpressions", ())):
        if each and "key" in each and "operator" in each and None not in each.get("values", ()):
            requirement = Requirement(each["key"], each["operator"], tuple(each.get("values", ())))
            written[f"{path}.matchExpressions[{index}]"] = requirement
    for where, requirement in written.items():
        problems.extend(f"{where}: {problem}" for problem in _requirement_problems(requirement))
    return Selector.of(written.values())


def _requirement_problems(requirement: Requirement) -> Iterator[str]:
    if not _LABEL_KEY.fullmatch(requirement.key):
        yield f"{shown(requirement.key)} is not a label key, such as pool or example.com/pool"
    takes_values = requirement.operator in ("In", "NotIn")
    if takes_values != bool(requirement.values):
        yield f"the operator {requirement.operator} {'needs' if takes_values else 'takes no'} values"
    for value in requirement.values:
        if value and not re.fullmatch(NAME_PATTERN, value):
            yield f"{shown(value)} is not a label value; {NAME_RULE}"


def _by_resource(
    fields: _Fields,
    path: str,
    field: str,
    built_in: tuple[str, ...],
    read: Callable[[str, Any], _Number],
    problems: list[str],
) -> dict[str, _Number]:
    numbers = {}
    for resource, written in sorted(fields.get(field, {}).items()):
        try:
            _check_resource(resource, built_in)
            numbers[resource] = read(resource, written)
        except ValueError as error:
            problems.append(f"{child(f'{path}.{field}', resource)}: {error}")
    return numbers


def _check_resource(resource: str, built_in: tuple[str, ...]) -> None:
    """A misspelt resource would be a rule that holds no pod."""
    if _EXTENDED_RESOURCE.fullmatch(resource):
        return
    if not built_in:
        raise ValueError("must be a counted resource, with a domain, such as example.com/license")
    if resource not in built_in and not _HUGE_PAGES.fullmatch(resource):
        choices = f"use {', '.join(built_in)}, hugepages-<size>, or a name such as example.com/gpu"
        advice = suggestion(resource.removeprefix("requests.").removeprefix("limits."), built_in)
        raise ValueError(f"unknown resource; {advice or choices}")


def _amount(resource: str, written: Any) -> int:
    if isinstance(written, bool) or not isinstance(written, str | int | float):
        raise ValueError(f"must be a quantity, such as 500m, 2 or 1.5Gi, not {shown(written)}")
    value = quantity.parse(written)
    if value < 0:
        raise ValueError(f"must not be negative, but is {written}")
    if quantity.is_bytes(resource) and value.denominator != 1 and str(written).endswith("m"):
        raise ValueError(f"{written} is in thousandths of a byte; did you mean {str(written)[:-1]}Mi?")
    if (resource == PODS or quantity.is_counted(resource)) and value.denominator != 1:
        raise ValueError(f"must be a whole number, not {written}")
    amount = quantity.amount(resource, written)
    if amount > _MAX_AMOUNT:
        raise ValueError(f"{written} is more than Kubernetes can count")
    return amount


def _ratio(_resource: str, written: Any) -> Fraction:
    # A float prints as the shortest decimal that reads back as itself, which is what its author wrote.
    text = str(written) if isinstance(written, str | int | float) else ""
    is_decimal = re.fullmatch(r"\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})", text)
    if not is_decimal or not 0 < Fraction(text) <= _MAX_RATIO:
        raise ValueError(
            f"must be a number above 0 and up to {_MAX_RATIO}, such as 1.2, not {shown(written)}"
        )
    return Fraction(text)
