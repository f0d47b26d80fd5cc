"""The words around an explanation's lists, which the command line and the page share."""

from scheduler.analysis.explain.explanation import Explanation, Outcome
from scheduler.analysis.suggest.suggestions import Suggestion
from scheduler.model.figures import count


def over_suggestions(told: Explanation) -> str:
    whom = "the gang" if told.gang and told.gang.blocked else "it"
    without = " with no eviction" if told.outcome is Outcome.PREEMPTS else ""
    return f"{'Any one of these' if told.suggestions[1:] else 'This'} would make {whom} fit{without}"


def effect(suggestion: Suggestion) -> tuple[str, str]:
    """What comes before and after the name of its node."""
    if suggestion.node is None:
        return f"It then starts on {count(suggestion.node_count, 'node')}", "."
    others = suggestion.node_count - 1
    return "It then fits ", f" and {count(others, 'other node')}." if others else "."


def over_scores(told: Explanation, shown: int) -> str:
    when = {Outcome.BOUND: " if it were placed now", Outcome.WAITS: " for it alone"}.get(told.outcome, "")
    if told.outcome is Outcome.GATED and (gang := told.gang) and (gang.blocked or gang.fitting is None):
        when = " for it alone"
    whole = shown == sum(each.feasible for each in told.nodes)
    return f"{'Scores' if whole else 'Leading scores'}{when}, weighted"


def on_ties(told: Explanation) -> str:
    ties = sum(each.feasible and each.total == told.nodes[0].total for each in told.nodes)
    if ties > 1 and told.outcome is Outcome.FITS:
        return f"{ties:,} nodes tie for the lead, and the scheduler picks among them at random."
    return ""


def over_refusals(told: Explanation) -> str:
    if any(each.feasible for each in told.nodes):
        return "Why not the others"
    # No miss is near when something refuses the pod as a whole, and the headline has said what.
    return "Why no node takes it" if told.nearest else "Apart from that, why these nodes refuse it"


def before_blocked_member(told: Explanation) -> str:
    """Empty unless the gang's refusals say more than the pod's own."""
    if told.gang and told.gang.blocked and told.gang.fitting:
        return f"With {count(told.gang.fitting, 'member')} placed, why no node takes "
    return ""
