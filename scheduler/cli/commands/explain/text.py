"""An explanation as a person reads it: the answer first, then the reasons, then what to do."""

from collections.abc import Sequence

from scheduler.analysis.explain import wording
from scheduler.analysis.explain.explanation import Explanation, Outcome
from scheduler.analysis.node_verdicts import Group, NodeVerdict
from scheduler.cli import output
from scheduler.model import figures

_COLOURS = {Outcome.FITS: "green", Outcome.WAITS: "red", Outcome.PREEMPTS: "yellow", Outcome.GATED: "yellow"}
_LEADERS = 5
_GROUPS = 8
_NAMES = 3
_VICTIMS = 10
_WIDTH_OF_NAMES = 50


def show(told: Explanation, *, all_nodes: bool) -> None:
    colour = "yellow" if told.contradicted or told.leaving else _COLOURS.get(told.outcome)
    output.line(f"Pod {told.namespace}/{told.name} {told.summary}.", colour=colour, bold=True)
    output.caveats(told.caveats)
    if told.outcome is Outcome.ENDED:
        return
    output.line(f"It requests {figures.requested(told.requests)}.")
    if told.gang and told.gang.waiting > 1:
        total = figures.requested(told.gang.requests)
        output.line(f"The {told.gang.waiting:,} waiting members of its gang request {total} in all.")
    for note in told.notes:
        output.line(note)
    if told.victims:
        _heading(f"{figures.count(len(told.victims), 'pod')} would be evicted:")
        output.line(f"  {_some(told.victims, len(told.victims) if all_nodes else _VICTIMS)}")

    refused = [each for each in told.nodes if not each.feasible]
    if told.gang and (lead := wording.before_blocked_member(told)):
        _groups(f"{lead}{told.gang.blocked}:", told.gang.groups, all_nodes)
    else:
        _scores(told, all_nodes)
        if all_nodes:
            _nodes("Nodes that refuse it, the nearest miss first:", refused)
        else:
            _groups(f"{wording.over_refusals(told)}:", told.groups, all_nodes)
            # Otherwise the groups have shown these already.
            if len(refused) > min(len(told.groups), _GROUPS):
                _nodes("Nearest misses:", refused[: len(told.nearest)])
    _suggestions(told)
    if told.reported:
        _heading(f"What {told.scheduler_name} last reported:")
        output.line(f"  {told.reported}")


def _heading(text: str) -> None:
    output.line()
    output.line(text, bold=True)


def _some(names: Sequence[str], limit: int) -> str:
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def _scores(told: Explanation, all_nodes: bool) -> None:
    feasible = [each for each in told.nodes if each.feasible]
    if not feasible:
        return
    shown = [
        each for rank, each in enumerate(feasible) if all_nodes or rank < _LEADERS or each.name == told.node
    ]
    _heading(f"{wording.over_scores(told, len(shown))}:")
    # A node to a row would be too wide for a terminal, until there are more nodes than rules.
    rules = list(feasible[0].scores)
    if all_nodes:
        rows = ([each.name, str(each.total), *map(str, each.scores.values())] for each in shown)
        output.table(["NODE", "TOTAL", *rules], rows, indent="  ")
    else:
        by_rule = [[rule, *(str(each.scores[rule]) for each in shown)] for rule in rules]
        totals = ["Total", *(str(each.total) for each in shown)]
        names = [each.name for each in shown]
        if sum(map(len, names)) > _WIDTH_OF_NAMES:
            for number, each in enumerate(shown):
                names[number] = f"({number + 1})"
                output.line(f"  {names[number]} {each.name}")
        output.table(["RULE", *names], [*by_rule, totals], indent="  ")
    if ties := wording.on_ties(told):
        output.line(f"  {ties}")


def _groups(heading: str, groups: list[Group], all_nodes: bool) -> None:
    if not groups:
        return
    _heading(heading)
    shown = groups if all_nodes else groups[:_GROUPS]
    for group in shown:
        names = _some(group.nodes, len(group.nodes) if all_nodes else _NAMES)
        whose = f" (figures for {group.figures_of})" if group.figures_of else ""
        output.line(f"  {figures.count(len(group.nodes), 'node')}: {names}{whose}")
        for detail in group.details:
            output.line(f"    - {detail}")
    if rest := sum(len(each.nodes) for each in groups[len(shown) :]):
        output.line(f"  {figures.count(rest, 'more node')} for other reasons: --all-nodes shows them.")


def _nodes(heading: str, nodes: list[NodeVerdict]) -> None:
    if nodes:
        _heading(heading)
        rows = ([each.name, "; ".join(each.details)] for each in nodes)
        output.table(["NODE", "WHY NOT"], rows, indent="  ")


def _suggestions(told: Explanation) -> None:
    if not told.suggestions:
        return
    _heading(f"{wording.over_suggestions(told)}:")
    for each in told.suggestions:
        before, after = wording.effect(each)
        output.line(f"  - {each.text}. {before}{each.node or ''}{after}")
