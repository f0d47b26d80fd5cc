"""`loadline nodes` as text: a row for each node and resource, then what needs attention."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from scheduler.analysis.overview.loads import Load, NodeView, SharedLimit
from scheduler.analysis.overview.objections import RefusedPod
from scheduler.cli import output
from scheduler.model.figures import count, figure, with_percent
from scheduler.model.quantity import CPU, MEMORY, PODS

_BAR_CELLS = 20
_LONGEST_LIST = 20
_HEADERS = ("NODE", "RESOURCE", "LOAD", "REQUESTS", "LIMITS", "ALLOCATABLE", "ADD-ONS", "NOTES")
_LEGEND = "@ add-ons   # other requests   = limits   . free   > limits beyond allocatable"


def show(
    nodes: Sequence[NodeView],
    total: Mapping[str, Load],
    shared: Sequence[SharedLimit],
    refused: Sequence[RefusedPod] | None,
) -> None:
    """`refused` is None when there is no policy."""
    rows = [row for node in nodes for row in _node_rows(node)]
    if len(nodes) > 1:
        rows += [_row("(total)", resource, load, []) for resource, load in total.items()]
    output.table(_HEADERS, rows)
    output.line()
    output.line(_LEGEND)
    _show_memory_risk([each for each in nodes if each.memory_at_risk], total[MEMORY].unbounded_pods)
    if shared:
        output.line()
        output.table(("BUDGET", "RESOURCE", "LOAD", "REQUESTS", "LIMIT"), map(_shared_row, shared))
    if refused is not None:
        _show_refused(refused)


def _bar(load: Load) -> str:
    def cells(amount: int) -> int:
        # Only nothing looks empty, and only all looks full.
        if not amount or amount >= load.allocatable:
            return _BAR_CELLS if amount else 0
        return min(max(round(amount * _BAR_CELLS / load.allocatable), 1), _BAR_CELLS - 1)

    drawn = ("@" * cells(load.add_ons)).ljust(cells(load.requests), "#").ljust(cells(load.limits), "=")
    return f"[{drawn.ljust(_BAR_CELLS, '.')}{'>' if load.limits > load.allocatable else ']'}"


def _node_rows(node: NodeView) -> Iterator[list[str]]:
    for resource, load in node.resources.items():
        notes = {
            "not ready": node.not_ready and resource == PODS,
            "cordoned": node.cordoned and resource == PODS,
            "overcommitted": load.requests > load.allocatable,
            "at risk": node.memory_at_risk and resource == MEMORY,
            f"{load.unbounded_pods} unbounded": load.unbounded_pods and resource in (CPU, MEMORY),
        }
        yield _row(node.name, resource, load, [note for note, applies in notes.items() if applies])


def _row(name: str, resource: str, load: Load, notes: list[str]) -> list[str]:
    return [
        name,
        resource,
        _bar(load),
        with_percent(resource, load.requests, load.allocatable),
        "-" if resource == PODS else with_percent(resource, load.limits, load.allocatable),
        figure(resource, load.allocatable),
        with_percent(resource, load.add_ons, load.allocatable),
        ", ".join(notes),
    ]


def _shared_row(each: SharedLimit) -> list[str]:
    return [
        each.budget or "(cluster)",
        each.resource,
        # A budget of nothing is used up.
        _bar(Load(each.limit, each.requests or not each.limit, each.requests, 0, 0)),
        with_percent(each.resource, each.requests, each.limit),
        figure(each.resource, each.limit),
    ]


def _show_memory_risk(nodes: list[NodeView], unbounded_pods: int) -> None:
    output.line()
    if nodes:
        heading = f"{count(len(nodes), 'node')} at risk of running out of memory:"
        output.line(heading, colour="red", bold=True)
    else:
        output.line("No node's memory limits exceed its allocatable.", colour="green")
    loads = {each.name: each.resources[MEMORY] for each in nodes}
    worst_first = sorted(loads, key=lambda name: -loads[name].limits / max(loads[name].allocatable, 1))
    for name in worst_first[:_LONGEST_LIST]:
        limits, allocatable = loads[name].limits, loads[name].allocatable
        share = with_percent(MEMORY, limits, allocatable)
        output.line(f"  {name}: limits {share}, allocatable {figure(MEMORY, allocatable)}")
    _show_remainder(len(nodes), "--at-risk")
    if unbounded_pods:
        output.line(f"{count(unbounded_pods, 'pod')} without a memory limit can use more than is shown.")


def _show_refused(pods: Sequence[RefusedPod]) -> None:
    output.line()
    if not pods:
        output.line("The policy would refuse no pod.", colour="green")
        return
    rules = Counter(rule for pod in pods for rule in dict.fromkeys(each.rule for each in pod.reasons))
    by_rule = ", ".join(f"{rule} {number:,}" for rule, number in rules.most_common())
    heading = f"The policy would refuse {count(len(pods), 'pod')} ({by_rule}). It evicts none."
    output.line(heading, colour="yellow", bold=True)
    rows = (
        (f"{pod.namespace}/{pod.name}", pod.node or "(waiting)", each.message)
        for pod in pods[:_LONGEST_LIST]
        for each in pod.reasons
    )
    output.table(("POD", "NODE", "REASON"), rows, indent="  ")
    _show_remainder(len(pods), "-o json")


def _show_remainder(total: int, flag: str) -> None:
    if total > _LONGEST_LIST:
        output.line(f"  and {total - _LONGEST_LIST:,} more, which {flag} lists")
