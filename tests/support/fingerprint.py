"""All that a cache holds, as plain values. It walks every attribute, so a new count needs no line here."""

from collections import Counter

import numpy as np

from scheduler.cache.columns import Categories, Column, Ledger, NodeCounts
from scheduler.cache.holds import Holds
from scheduler.cache.memo import Memo
from scheduler.cache.trial import UndoLog
from scheduler.model.record import PodRecord
from scheduler.model.shape import Shape

# Counters of changes, and what is built only when first asked for.
_NOT_STATE = {
    "Cluster": {"revision", "arrivals", "_news"},
    "Census": {"revision"},
    "Cohort": {"shape"},
    "DisruptionBudgets": {"shielded", "_shield_of"},
    "DisruptionBudget": {"shields"},
    "Slots": {"_columns"},
    "Nodes": {"_labels"},
    "PodCounts": {"_counts", "_queries", "_patience"},
    "LabelIndex": {"_by_namespace", "_by_label"},
    "PlaceCounts": {"_sums", "_not_summed", "_nodes_token"},
    "FreeVolumes": {"_stocks"},
    "Capacities": {"_segments"},
    "Inventory": {"_stamps", "_stale", "attribute_names"},
    "Pool": {"_by_name"},
}


def fingerprint(cluster):
    return _plain(cluster), {key: _attributes(pod) for key, pod in cluster.pods.items()}


def _plain(value):
    match value:
        case PodRecord():
            return value.key, value.uid
        case Shape():
            return value.key
        case Memo() | UndoLog():
            return None
        case Ledger():
            return {name: (value[name].tolist(), value.reals(name).tolist()) for name in value.resources()}
        case NodeCounts():
            return dict(value.by_slot)
        case Categories():
            return [value.value(slot) for slot in range(len(value.numbers))]
        case Column():
            return value.values.tolist()
        case np.ndarray():
            return value.tolist()
        case Holds():
            return _plain(dict(value)), _attributes(value)
        case Counter():
            return {key: count for key, count in value.items() if count}
        case dict():
            return {
                _plain(key) if isinstance(key, PodRecord) else key: _plain(each)
                for key, each in value.items()
            }
        case set():
            return {_plain(each) if isinstance(each, PodRecord) else each for each in value}
        case list():
            return list(map(_plain, value))
    return (
        _attributes(value)
        if type(value).__module__.startswith(("scheduler.cache", "scheduler.rules"))
        and not isinstance(value, tuple)
        else value
    )


def _attributes(value):
    names = getattr(value, "__slots__", None) or vars(value)
    skipped = _NOT_STATE.get(type(value).__name__, ())
    found = {name: _plain(getattr(value, name)) for name in names if name not in skipped}
    if type(value).__name__ == "Slots":
        found["_free"].sort()
    return found
