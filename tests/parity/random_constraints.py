"""Random tolerations, affinity and topology spread."""

from tests.parity import vocabulary as words
from tests.parity.vocabulary import PREFERRED, some
from tests.support.objects import REQUIRED


def toleration(rng):
    key = rng.choice([*words.TAINTS, "", "node.kubernetes.io/unschedulable"])
    made = {"key": key, "effect": rng.choice(("", "", *words.EFFECTS))}
    if key not in words.TAINTS or rng.random() < 0.5:
        return made | {"operator": "Exists"}
    return made | {"operator": rng.choice(("", "Equal")), "value": rng.choice(words.TAINTS[key])}


def node_affinity(rng, node_names):
    def by_name(operator):
        return {"key": "metadata.name", "operator": operator, "values": [rng.choice([*node_names, "gone"])]}

    def expression():
        if rng.random() < 0.2:
            bound = rng.choice(("2", "2", "3", "7", "7", "12", "soon"))
            return {"key": "generation", "operator": rng.choice(("Gt", "Lt")), "values": [bound]}
        return words.expression(rng, words.NODE_LABELS)

    def term():
        if rng.random() < 0.05:
            return {}
        fields = [by_name(rng.choice(("In", "NotIn")))] if rng.random() < 0.15 else []
        return {"matchExpressions": some(rng, expression), "matchFields": fields}

    def pinned():
        return {"matchFields": [by_name("In") for _ in range(rng.choice((1, 1, 2)))]}

    made = {}
    if rng.random() < 0.6:
        made[REQUIRED] = {"nodeSelectorTerms": some(rng, pinned if rng.random() < 0.25 else term, 3)}
    if not made or rng.random() < 0.4:
        made[PREFERRED] = some(rng, lambda: {"weight": rng.randint(1, 100), "preference": term()}, 3)
    return made


def pod_affinity(rng, required_chance):
    def term():
        made = _selecting(rng, ("matchLabelKeys", "mismatchLabelKeys"))
        if rng.random() < 0.25:
            made["namespaces"] = rng.sample(words.NAMESPACES, rng.randint(1, 2))
        if rng.random() < 0.3:
            made["namespaceSelector"] = words.selector(rng, words.NAMESPACE_LABELS)
        return made

    made = {}
    if rng.random() < required_chance:
        made[REQUIRED] = some(rng, term, rng.choice((1, 2)))
    if not made or rng.random() < 0.3:
        made[PREFERRED] = some(rng, lambda: {"weight": rng.randint(1, 100), "podAffinityTerm": term()})
    return made


def spread(rng):
    def constraint():
        hard = rng.random() < 0.55
        made = _selecting(rng, ("matchLabelKeys",))
        made["maxSkew"] = rng.choice((1, 1, 1, 2, 4))
        made["whenUnsatisfiable"] = "DoNotSchedule" if hard else "ScheduleAnyway"
        if hard and rng.random() < 0.25:
            made["minDomains"] = rng.randint(2, 6)
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            if rng.random() < 0.4:
                made[policy] = rng.choice(("Honor", "Ignore"))
        return made

    # The API server allows one of each kind for a key.
    distinct = {(each["topologyKey"], each["whenUnsatisfiable"]): each for each in some(rng, constraint, 3)}
    return list(distinct.values())


def _selecting(rng, key_fields):
    selector = words.selector(rng, words.POD_LABELS)
    made = {"topologyKey": rng.choice(words.TOPOLOGY_KEYS), "labelSelector": selector}
    if selector is not None and "revision" not in str(selector) and rng.random() < 0.25:
        made[rng.choice(key_fields)] = ["revision"]
    return made
