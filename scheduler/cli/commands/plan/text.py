"""A plan, for people."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from scheduler.analysis.plan.losses import Loss
from scheduler.analysis.plan.planner import Placement
from scheduler.analysis.plan.rollouts import Progress
from scheduler.cli import output
from scheduler.cli.commands.plan.result import Result, number
from scheduler.model import figures

# What follows this in a scheduler's message is about preemption, and rarely the point.
_PREEMPTION_TAIL = " no new claims to deallocate, preemption: "
_NODES_SHOWN = 4
_LOSSES_SHOWN = 20


def show(result: Result, *, each_pod: bool) -> None:
    answer, placements = result.answer, result.answer.placements
    if placements:
        (_pods if each_pod else _workloads)(placements)
        output.line()
    output.line(
        f"Free afterwards: {figures.requested({name: left for name, left in answer.free.items() if left})}."
    )
    output.line()
    waiting = [each for each in placements if each.node is None]
    _refusals(waiting)
    verdicts = [(_verdict(len(placements), len(waiting)), not waiting)]
    if answer.losses is not None:
        verdicts.append(_losses(answer.losses, str(result.asked.question.lose_any)))
    if answer.rollouts:
        verdicts.append(_rollouts(answer.rollouts))
    for each in placements:
        if each.preempted_by:
            output.line(
                f"{each.pod.key} is preempted from {each.moved_from} by {each.preempted_by}.", colour="yellow"
            )
    if result.asked.offered:
        _additions(result, pods_wait=bool(waiting))
    is_green = answer.is_yes and not (result.doubts or result.not_counted)
    for text, is_yes in verdicts:
        output.line(text, colour="green" if is_green else "yellow" if is_yes else "red")
    output.not_counted(result.not_counted)
    output.caveats([*result.doubts, *result.caveats])


def _additions(result: Result, *, pods_wait: bool) -> None:
    added, offered = result.answer.added, result.asked.offered
    if not added.types:
        kinds = f"like {offered[0].name}" if len(offered) == 1 else "of these types"
        problem = (
            f"More nodes {kinds} would not help." if result.asked.question.types else "No node can be added."
        )
        output.line(problem if pods_wait else "No more nodes are needed.", bold=True)
        return
    for each, count in added.types.most_common():
        output.line(f"Add {figures.count(count, 'node')} like {each.name}.", bold=True)
    if result.asked.is_priced:
        output.line(
            f"That costs {number(added.cost):,}, and no mix costs less than {number(added.cost_at_least):,}."
        )
    elif result.asked.question.packs or len(offered) > 1:
        output.line(
            f"However tightly the pods were packed, it would take at least {round(added.cost_at_least):,}."
        )


def _losses(losses: Sequence[Loss], level: str) -> tuple[str, bool]:
    fatal = sorted((each for each in losses if each.unplaced), key=lambda each: -len(each.unplaced))
    if not fatal:
        return f"Any one of {figures.count(len(losses), level)} can be lost.", True
    rows = (
        [
            each.lost,
            f"{each.moved:,}",
            f"{len(each.unplaced):,}",
            f"{each.unplaced[0].pod.key}: {_brief(each.unplaced[0].message)}",
        ]
        for each in fatal[:_LOSSES_SHOWN]
    )
    output.table(["LOST", "MOVED", "UNPLACED", "SUCH AS"], rows)
    if fatal[_LOSSES_SHOWN:]:
        output.line(f"and {len(fatal) - _LOSSES_SHOWN:,} more, which -o json lists")
    output.line()
    return f"{len(fatal):,} of {figures.count(len(losses), level)} cannot be lost.", False


def _rollouts(rollouts: Sequence[Progress]) -> tuple[str, bool]:
    if not (stuck := [each for each in rollouts if each.message]):
        return "Every rolling update can finish.", True
    for each in stuck:
        done = f"{each.updated:,} of {figures.count(each.replicas, 'pod')}"
        output.line(f"The update of {each.workload} in {each.namespace} stops after {done}:", bold=True)
        output.line(f"  {_brief(each.message)}")
    output.line()
    return f"{len(stuck):,} of {figures.count(len(rollouts), 'rolling update')} cannot finish.", False


def _verdict(pods: int, waiting: int) -> str:
    if waiting:
        return f"{waiting:,} of {figures.count(pods, 'pod')} {'does' if waiting == 1 else 'do'} not fit."
    return {0: "No pod needs a node.", 1: "The pod fits."}.get(pods, f"All {pods:,} pods fit.")


def _pods(placements: Sequence[Placement]) -> None:
    moves = any(each.moved_from for each in placements)
    rows = (
        [
            each.pod.namespace,
            each.pod.name,
            *([each.moved_from or "<new>"] if moves else []),
            each.node or "<none>",
        ]
        for each in placements
    )
    output.table(["NAMESPACE", "POD", *(["FROM"] if moves else []), "NODE"], rows)


def _workloads(placements: Sequence[Placement]) -> None:
    groups: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    for each in placements:
        groups[each.pod.namespace, each.workload][each.node] += 1
    rows = []
    for (namespace, workload), counts in groups.items():
        nodes = sorted((node, count) for node, count in counts.items() if node)
        listed = [node if count == 1 else f"{node} ({count})" for node, count in nodes[:_NODES_SHOWN]]
        if len(nodes) > _NODES_SHOWN:
            listed.append(f"and {len(nodes) - _NODES_SHOWN:,} more")
        placed = f"{counts.total() - counts[None]}/{counts.total()}"
        rows.append([namespace, workload, placed, ", ".join(listed) or "<none>"])
    output.table(["NAMESPACE", "WORKLOAD", "PLACED", "NODES"], rows)


def _refusals(waiting: Sequence[Placement]) -> None:
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in waiting:
        groups[each.pod.namespace, each.workload, _brief(each.message)].append(each.pod.key)
    for (_, workload, message), keys in groups.items():
        output.line(keys[0] + (f" and {len(keys) - 1:,} more of {workload}:" if keys[1:] else ":"), bold=True)
        output.line(f"  {message}")
    if groups:
        output.line()


def _brief(message: str) -> str:
    """Drops the sentence on preemption and keeps any after it."""
    reasons, _, tail = message.partition(_PREEMPTION_TAIL)
    return f"{reasons} {tail.partition('. ')[2]}".rstrip()
