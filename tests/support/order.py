"""The order in which files go to the workers, so that none is left alone with a long file at the end."""

# Roughly the longest first. Those that only compute are spread among those that mostly wait.
_LONG = (
    "server/guard/test_outages.py",
    "bench/test_bench.py",
    "server/guard/test_race.py",
    "engine/gangs/test_constraints.py",
    "server/page/test_verdicts.py",
    "engine/eviction/test_properties.py",
    "faults/test_leader_election.py",
    "server/page/test_browser.py",
    "engine/waiting/test_retries.py",
    "faults/test_bindings.py",
    "sandbox/test_install.py",
    "faults/test_watches.py",
    "controller/test_long_searches.py",
    "kube/test_reflector.py",
    "faults/test_crashes.py",
    "faults/test_device_writes.py",
    "server/guard/test_devices_guarded.py",
    "deploy/test_image.py",
    "deploy/test_operator_faults.py",
    "engine/eviction/test_settling.py",
    "deploy/test_chart.py",
    "server/extender/test_kube_scheduler.py",
    "deploy/test_cluster_policy.py",
    "engine/test_work.py",
    "sandbox/test_demo.py",
    "deploy/test_manifests.py",
    "parity/test_parity.py",
    "faults/test_start_up.py",
    "analysis/test_explain_properties.py",
    "faults/test_long_running.py",
    "kube/connection/test_credentials.py",
    "server/guard/test_certificate.py",
    "cache/test_equivalence.py",
    "cache/test_trial.py",
)
# It fills both cores, and a leader that is starved of them misses the guard's deadlines.
_ALONE_AT_THE_END = "faults/test_beside_kube_scheduler.py"


def longest_first(items):
    """After the long files come the others that need a control plane, and then the rest."""
    ranks = {f"tests/{name}": rank for rank, name in enumerate(_LONG)}
    ranks[f"tests/{_ALONE_AT_THE_END}"] = len(_LONG) + 2
    waiting = {item.path for item in items if {"control_plane", "start_cluster"} & set(item.fixturenames)}

    def rank(item):
        return ranks.get(item.nodeid.partition("::")[0], len(_LONG) + (item.path not in waiting))

    return sorted(items, key=rank)
