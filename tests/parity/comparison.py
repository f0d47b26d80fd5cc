"""What must agree between two answers."""

from collections import Counter


def differences(ours, theirs):
    """Pairs of an aspect and a description."""
    found = _unequal("feasible nodes", sorted(ours.feasible), sorted(theirs.feasible))
    found += short_cut_differences(ours, theirs)
    if found:
        return found + _unequal("message", ours.message, theirs.message)
    if theirs.message:
        return _unequal("message", ours.message, theirs.message) + _preemption(ours, theirs)
    totals = Counter()
    for rule in sorted(ours.scores.keys() | theirs.scores.keys()):
        # A rule that does not apply and one that gives every node 0 come to the same.
        own, other = (_above_zero(each.scores.get(rule, {})) for each in (ours, theirs))
        found += _unequal(f"{rule} score", own, other)
        totals.update(other)
    if totals[ours.node] != totals[theirs.node]:
        found += _unequal("node", ours.node, theirs.node)
    return found


def short_cut_differences(ours, theirs):
    """A streak leaves out the scores that every node shares."""
    if ours.short_cut is None:
        return []
    totals = {node: sum(each.get(node, 0) for each in theirs.scores.values()) for node in theirs.feasible}
    return _unequal("a streak's totals", *map(_behind_the_best, (ours.short_cut, totals)))


def _unequal(aspect, own, other):
    return [(aspect, f"Loadline: {own}\nkube-scheduler: {other}")] if own != other else []


def _behind_the_best(totals):
    return {node: max(totals.values()) - total for node, total in sorted(totals.items())}


def _preemption(ours, theirs):
    tied = {node for node in ours.ambiguous if ours.victims.get(node) != theirs.victims.get(node)}

    def victims(answer):
        return {
            node: "a tie" if node in tied else sorted(keys) for node, keys in sorted(answer.victims.items())
        }

    if found := _unequal("victims", victims(ours), victims(theirs)):
        return found
    if tied or (ours.victims and ours.costs.get(ours.node) == ours.costs.get(theirs.node)):
        return []
    return _unequal("nominated node", ours.node, theirs.node)


def _above_zero(scores):
    return {node: score for node, score in sorted(scores.items()) if score}
