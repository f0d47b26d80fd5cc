"""The extender's profile: whatever Loadline cannot judge passes, since kube-scheduler has judged it."""

import dataclasses

from msgspec.structs import replace

from scheduler.model.node import BLOCKING_EFFECTS, Toleration
from scheduler.model.record import PodRecord
from scheduler.model.shape import shape_of
from scheduler.rules.kubernetes import admissible, node_features
from scheduler.rules.profile import Profile
from scheduler.rules.rule import Filter


def as_extender(profile: Profile) -> Profile:
    return dataclasses.replace(
        profile.with_filters(_can_judge),
        reading=_without_what_is_unknown,
        # Such a resource may be a device, or another extender's to manage.
        unlisted_counters_pass=True,
    )


def _can_judge(rule: Filter) -> bool:
    return rule.allocator is None and rule not in (admissible.SUPPORT_FILTER, node_features.FILTER)


def _without_what_is_unknown(pod: PodRecord) -> PodRecord:
    shape, tolerations = pod.shape, pod.shape.spec.tolerations
    if not all(each.is_understood for each in tolerations):
        generous = tuple(read for each in tolerations for read in _read_generously(each))
        shape = shape_of(replace(shape.spec, tolerations=generous), pod.namespace)
    if shape.constraints.unknown:
        soft = shape.constraints._replace(required_nodes=None, affinity=(), anti_affinity=(), hard_spread=())
        shape = shape.with_constraints(soft)
    return pod if shape is pod.shape else dataclasses.replace(pod, shape=shape)


def _read_generously(toleration: Toleration) -> list[Toleration]:
    if toleration.is_understood:
        return [toleration]
    hard = [each for each in BLOCKING_EFFECTS if toleration.effect in ("", each)]
    return [Toleration(toleration.key, "Exists", "", effect) for effect in hard]
