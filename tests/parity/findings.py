"""The tally of a run: what was exercised, and what disagreed."""

import re
from collections import Counter

from tests.parity.known_differences import UNREADABLE_PREFERENCE
from tests.parity.subject import key_of


class Findings:
    noun = "decisions"

    def __init__(self):
        self.decisions = 0
        self.agreed = 0
        self.exercised = Counter()
        """Over the decisions that agreed."""
        self.known = Counter()
        self.unexplained = []

    def add(self, decision):
        """Returns whether all is well with it."""
        self.decisions += 1
        if not decision.differences:
            self.agreed += 1
            self.exercised.update(set(self.exercised_by(decision)))
        elif decision.explanation:
            self.known.update(decision.explanation)
        else:
            self.unexplained.append(decision)
            return False
        return True

    def exercised_by(self, decision):
        return _exercised(decision)

    def report(self):
        lines = ["", "Agreed on:", *_table(self.exercised), "", "Known differences:", *_table(self.known), ""]
        unanswered = self.known[UNREADABLE_PREFERENCE]
        explained = self.decisions - self.agreed - unanswered - len(self.unexplained)
        totals = (
            f"{self.agreed} agree, {explained} differ as known, "
            f"{unanswered} got no answer from kube-scheduler, {len(self.unexplained)} unexplained"
        )
        return "\n".join([*lines, f"{self.decisions} {self.noun}: {totals}"])


def describe(decision):
    lines = [f"seed {decision.seed}, pod {key_of(decision.pod)}"]
    for aspect, text in decision.differences:
        lines += [f"  {aspect}", *(f"    {line}" for line in text.splitlines())]
    return "\n".join(lines)


def _table(counts):
    return [f"{count:7} {name}" for name, count in sorted(counts.items())]


def _exercised(decision):
    """Only what made a difference counts: a filter that refused a node, or a score that told two apart."""
    ours, theirs, spec = decision.ours, decision.theirs, decision.pod["spec"]
    yield "outcome: " + ("preempts" if theirs.victims else "waits" if theirs.message else "placed")
    for reason in ours.reasons:
        yield "filter: " + re.sub(r'"[^"]*"', "X", reason)
    for rule, scores in theirs.scores.items():
        if len(set(scores.values())) > 1:
            by_default = rule == "PodTopologySpread" and "topologySpreadConstraints" not in spec
            yield f"score: {rule}" + " by default" * by_default
    if ours.short_cut and len(set(ours.short_cut.values())) > 1:
        yield "streak: a replica's nodes were ranked by the short cut"
    facts = {
        "a nomination kept a pod off a node": ours.held_back,
        "a nominated pod took its node": decision.pod["status"].get("nominatedNodeName") == theirs.node
        and not theirs.message,
        "one node was better than another": len(set(ours.costs.values())) > 1,
        "victims broke a budget": ours.over_budget,
        "several victims on a node": any(len(victims) > 1 for victims in theirs.victims.values()),
        "victims shared a claim": ours.victims_share_a_claim,
        "victims tied, and were not compared": ours.victims != theirs.victims,
        "preemptionPolicy Never": "preemptionPolicy=Never" in theirs.message,
        "victims were still terminating": "terminating pod" in theirs.message,
    }
    yield from (f"preemption: {name}" for name, holds in facts.items() if holds)
