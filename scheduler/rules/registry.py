"""Every rule. A new one needs a file, and a line here."""

from scheduler.rules.devices import filter as devices
from scheduler.rules.devices import packing
from scheduler.rules.kubernetes import (
    admissible,
    balance,
    cordon,
    fit,
    fullness,
    host_ports,
    image_locality,
    node_affinity,
    node_features,
    pod_affinity,
    replacements,
    spread,
    taints,
)
from scheduler.rules.policy import (
    cpu_hardcap,
    daemon_sets,
    fragmentation,
    limit_ratio,
    limit_risk,
    pod_density,
    reserved,
    shared_limits,
)
from scheduler.rules.profile import Profile
from scheduler.rules.volumes import binding, limits, restrictions, zone

DEFAULT_PROFILE = Profile(
    filters=(
        admissible.POLICY_FILTER,
        admissible.SUPPORT_FILTER,
        replacements.FILTER,
        node_affinity.NAME_FILTER,
        cordon.FILTER,
        taints.FILTER,
        node_affinity.FILTER,
        host_ports.FILTER,
        fit.FILTER,
        restrictions.FILTER,
        limits.FILTER,
        binding.FILTER,
        zone.FILTER,
        spread.FILTER,
        pod_affinity.FILTER,
        limits.SECOND_FILTER,
        node_features.FILTER,
        devices.FILTER,
        # The policy comes last, so that a node counted under it is one that kube-scheduler would have taken.
        cpu_hardcap.FILTER,
        pod_density.FILTER,
        reserved.FILTER,
        daemon_sets.FILTER,
        limit_ratio.FILTER,
        shared_limits.CLUSTER_RESOURCES,
        shared_limits.BUDGETS,
    ),
    scores=(
        taints.SCORE,
        node_affinity.SCORE,
        fullness.SCORE,
        spread.SCORE,
        pod_affinity.SCORE,
        balance.SCORE,
        image_locality.SCORE,
        limit_risk.SCORE,
        fragmentation.SCORE,
        packing.SCORE,
    ),
)
