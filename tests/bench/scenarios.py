"""What is compared with what, and the bar for each ratio. A docstring is the scenario's heading."""

import gc
from functools import partial

from tests.bench import devices as claiming
from tests.bench import guard as guarding
from tests.bench import outages, workloads
from tests.bench.contenders import (
    KUBE_SCHEDULER,
    KUBE_SCHEDULER_EVERY_NODE,
    LOADLINE,
    LOADLINE_EVERY_RULE,
    LOADLINE_PACKING,
    ROUND_ROBIN,
    ROUND_ROBIN_EVICTING,
)
from tests.bench.filter_calls import measure_filter
from tests.bench.latency import measure_latency
from tests.bench.mixed import measure_mixed
from tests.bench.mixed_cluster import mixed_cluster
from tests.bench.page import measure_page
from tests.bench.plan import deployments, measure_mixes, measure_plan, measure_work, saved_cluster
from tests.bench.relist import measure_relist
from tests.support.objects import node

RATE = "pods_per_second"


def _throughput(run, workload, *, times_kube_scheduler, share_of_limit):
    ours = run.burst(workload, LOADLINE)
    limit = run.burst(workloads.IDENTICAL, ROUND_ROBIN)
    theirs = run.burst(workload, KUBE_SCHEDULER)
    name = workload.name
    run.ratio(f"{name}: rate over kube-scheduler's", ours, theirs, RATE, ">=", times_kube_scheduler)
    run.ratio(f"{name}: rate over round-robin's", ours, limit, RATE, ">=", share_of_limit)
    run.ratio(f"{name}: CPU a pod, with events, over kube-scheduler's", ours, theirs, "cpu_ms", "<=", 0.5)
    if ours:
        run.bar(f"{name}: seconds from the last binding to the last event", ours.events_s, "<=", 20)


def _pause(run, name, ours):
    if ours:
        run.bar(f"{name}: seconds of the loop's longest pause", ours.longest_pause_s, "<=", 0.1)


def _preemption(run, workload):
    ours, theirs = (run.burst(workload, contender) for contender in (LOADLINE, KUBE_SCHEDULER))
    # No bar: it shows how much of the time is the API server's.
    run.burst(workloads.PREEMPTION, ROUND_ROBIN_EVICTING)
    run.ratio(f"{workload.name}: rate over kube-scheduler's", ours, theirs, RATE, ">=", 3)
    _pause(run, workload.name, ours)


def mixed(run):
    """3,000 pods and then steady churn, on 5,000 varied nodes that 10,000 workloads fill to 85%"""
    # Fewer nodes leave some zone with no room.
    cluster = mixed_cluster(max(run.scaled(5000), 50))
    # A collection that walked all those objects would pause this process, and count as some pod's wait.
    gc.freeze()

    def measure(contender):
        def once(plane):
            return measure_mixed(plane, cluster, run.scaled(500), contender, run.command)

        return run.on_fresh("mixed", cluster, contender, once)

    ours, limit, theirs = map(measure, (LOADLINE, ROUND_ROBIN, KUBE_SCHEDULER))
    run.ratio("mixed: rate over kube-scheduler's", ours, theirs, RATE, ">=", 2)
    run.ratio("mixed: rate over round-robin's", ours, limit, RATE, ">=", 0.75)
    run.ratio("mixed: p99 wait over kube-scheduler's", ours, theirs, "p99_ms", "<=", 1)
    _pause(run, "mixed", ours)


def identical(run):
    """5,000 waiting pods of 100m and 500Mi, on 5,000 nodes"""
    _throughput(run, workloads.IDENTICAL, times_kube_scheduler=2, share_of_limit=0.85)


def distinct(run):
    """5,000 pods that all differ in their requests"""
    _throughput(run, workloads.DISTINCT, times_kube_scheduler=2, share_of_limit=0.85)


def helm(run):
    """5,000 pods, each its own Helm release with a preferred anti-affinity to its own labels"""
    ours, limit, _ = (run.burst(workloads.HELM, each) for each in (LOADLINE, ROUND_ROBIN, KUBE_SCHEDULER))
    run.ratio("helm: rate over round-robin's", ours, limit, RATE, ">=", 0.75)


def spread(run):
    """5,000 pods with a hard zone spread"""
    _throughput(run, workloads.SPREAD, times_kube_scheduler=5, share_of_limit=0.7)


def anti_affinity(run):
    """3,000 pods with required host anti-affinity"""
    _throughput(run, workloads.ANTI_AFFINITY, times_kube_scheduler=5, share_of_limit=0.7)


def preemption(run):
    """500 pods that each evict three, on 1,000 full nodes, from the first eviction to the last binding"""
    _preemption(run, workloads.PREEMPTION)


def preemption_budgets(run):
    """The same, where the victims belong to 1,000 workloads that each have a disruption budget"""
    _preemption(run, workloads.GUARDED)


def _outage(run, outage):
    def once(plane):
        return outages.measure_outage(plane, outage, run.scaled, LOADLINE, run.command)

    if ours := run.on_fresh(outage.name, outage, LOADLINE, once):
        run.bar(f"{outage.name}: p99 seconds that a pod which fits waits", ours.p99_ms / 1000, "<", 1)
        if ours.trouble_s:
            run.bar(f"{outage.name}: seconds of the slowest decision", ours.slowest_decision_s, "<", 2)
    _pause(run, outage.name, ours)


def many_budgets(run):
    """One urgent pod, on 300 full nodes whose pods are under 1,500 disruption budgets that allow nothing"""
    _outage(run, outages.BUDGETS)


def gang_preemption(run):
    """300 members that differ preempt on 2,000 full nodes, and 60 on 300 nodes under 40 disruption budgets"""
    _outage(run, outages.LARGE_GANG)
    _outage(run, outages.GUARDED_GANG)


def backlog(run):
    """Pods that fit, beside 50,000 distinct ones that cannot, on 50 full nodes"""
    _outage(run, outages.BACKLOG)


def policy(run):
    """5,000 pods with limits and a licence under every policy rule, against identical pods with no policy"""
    plain = run.burst(workloads.IDENTICAL, LOADLINE)
    ruled = run.burst(workloads.LIMITED, LOADLINE_EVERY_RULE)
    run.ratio("policy: rate over the rate with none", ruled, plain, RATE, ">=", 0.85)


def gangs(run):
    """5 gangs of 1,000 pods, against lone pods"""
    lone, grouped = (run.burst(workload, LOADLINE) for workload in (workloads.IDENTICAL, workloads.GANG))
    run.ratio("gangs: rate over lone pods'", grouped, lone, RATE, ">=", 0.8)


def fragmentation(run):
    """5,000 pods of 0 to 8 GPUs, on 5,000 nodes of 8"""
    spreading, packing = (run.burst(workloads.GPUS, contender) for contender in (LOADLINE, LOADLINE_PACKING))
    run.ratio("fragmentation: LeastFragmentation's rate over Spread's", packing, spreading, RATE, ">=", 0.5)


def devices(run):
    """5,000 pods with a selector and a claim made beforehand from a template, on 1,000 nodes of 8 devices"""
    ours, theirs = (run.burst(claiming.CLAIMS, contender) for contender in (LOADLINE, KUBE_SCHEDULER))
    run.ratio("devices: rate over kube-scheduler's", ours, theirs, RATE, ">=", 3)
    run.ratio("devices: CPU a pod, with events, over kube-scheduler's", ours, theirs, "cpu_ms", "<=", 1 / 3)
    _pause(run, "devices", ours)


def device_memory(run):
    """Starting on 5,000 nodes of 8 devices, and binding 100 such pods"""
    ours, _ = (run.burst(claiming.MANY_DEVICES, each, run.peer_runs) for each in (LOADLINE, KUBE_SCHEDULER))
    _pause(run, "device-memory", ours)


def latency(run):
    """From creation to binding, for 1,000 pods at 50 a second, on 5,000 nodes"""

    def measure(contender):
        def once(plane):
            return measure_latency(plane, run.scaled(1000), contender, run.command)

        return run.on_fresh("latency", workloads.EMPTY, contender, once, run.runs)

    ours, theirs = measure(LOADLINE), measure(KUBE_SCHEDULER)
    run.ratio("latency: p99 over kube-scheduler's", ours, theirs, "p99_ms", "<=", 1)


def extender(run):
    """A /filter call with 5,000 names, against a pod for which kube-scheduler scores every node"""
    ours = run.on_fresh(
        "/filter", workloads.EMPTY, LOADLINE, lambda plane: measure_filter(plane, run.command), run.peer_runs
    )
    theirs = run.burst(workloads.FEW, KUBE_SCHEDULER_EVERY_NODE)
    run.ratio("extender: CPU a call over kube-scheduler's a pod", ours, theirs, "cpu_ms", "<", 0.25)


def guard(run):
    """Each scheduler with the guard and without, and 1,000 reviews while Loadline binds 100 pods a second"""

    def keeps(what, workload, make, bar):
        without, behind = (run.burst(workload, make(guarded=each), run.runs) for each in (False, True))
        run.ratio(f"guard: {what} over that without", behind, without, RATE, ">=", bar)

    keeps("Loadline's rate", workloads.IDENTICAL, guarding.loadline, 0.95)
    keeps("kube-scheduler's stock rate", workloads.FEW, partial(guarding.kube_scheduler, stock=True), 0.9)
    keeps(
        "kube-scheduler's unlimited rate",
        workloads.IDENTICAL,
        partial(guarding.kube_scheduler, stock=False),
        0.9,
    )

    def once(plane):
        return guarding.measure_reviews(plane, run.scaled(1000), run.command)

    if reviews := run.on_fresh("reviews", workloads.EMPTY, LOADLINE, once):
        run.bar("guard: share of reviews within 25 ms", reviews.share_within_25_ms, ">=", 0.99)
        run.bar("guard: pods that Loadline binds a second meanwhile", reviews.pods_per_second, ">=", 100)


def plan(run):
    """Planning 10,000 pods on 5,000 nodes from JSON, against kube-scheduler's first 2,000 bindings"""
    nodes, pods = run.scaled(5000), run.scaled(10_000)
    ours = run.measure("plan", LOADLINE, lambda: measure_plan(run.folder, nodes, pods, run.command))
    theirs = run.burst(workloads.IDENTICAL, KUBE_SCHEDULER)
    what = "plan: time over kube-scheduler's for 2,000"
    run.ratio(what, ours, theirs, "seconds", "<", 1, their_figure="two_fifths_s")


def plan_questions(run):
    """Adding nodes for 100 and 1,000 Deployments, losing any zone of 5,000 nodes, and 200 cheapest mixes"""

    def work(name, items, *flags):
        return run.measure(name, LOADLINE, lambda: measure_work(run.folder, items, flags, run.command))

    adding = []
    for count in map(run.scaled, (100, 1000)):
        items = [node("a", 16, "64Gi"), *deployments(count)]
        plain = work(f"plan {count}", items)
        adding.append(work(f"add nodes for {count}", items, "--add-nodes-like=a"))
        run.ratio(f"add nodes for {count}: CPU over a plain plan's", adding[-1], plain, "cpu_s", "<=", 3)
    run.ratio("add nodes: CPU over that for a tenth", adding[1], adding[0], "cpu_s", "<=", 10)

    items = saved_cluster(max(run.scaled(5000), 3)) + deployments(run.scaled(100))
    plain, losing = work("saved cluster", items), work("lose any zone", items, "--lose-any=zone")
    run.ratio("lose any zone: CPU over a plain plan's", losing, plain, "cpu_s", "<=", 4)
    if mixes := run.measure(
        "mixes", LOADLINE, lambda: measure_mixes(run.folder, run.scaled(200), run.command), 1
    ):
        run.bar("mixes: mean cost over the optimum", mixes.mean_over_optimum, "<=", 1.03)


def scale(run):
    """Starting on 5,000 nodes with 150,000 placed pods, and on a tenth of that"""
    tenth, _, ours, theirs = (
        run.burst(workload, contender, run.peer_runs)
        for workload in (workloads.TENTH, workloads.LARGEST)
        for contender in (LOADLINE, KUBE_SCHEDULER)
    )
    run.ratio("scale: peak memory over kube-scheduler's", ours, theirs, "peak_mib", "<=", 0.12)
    run.ratio("scale: time to first binding over kube-scheduler's", ours, theirs, "first_binding_s", "<=", 2)
    run.ratio("scale: peak memory over a tenth's", ours, tenth, "peak_mib", "<=", 10)
    run.ratio("scale: time to first binding over a tenth's", ours, tenth, "first_binding_s", "<=", 10)
    _pause(run, "scale", ours)


def relist(run):
    """A leader that lists 5,000 nodes and 150,000 pods again"""
    ours = run.on_fresh(
        "relist", workloads.LARGEST, LOADLINE, lambda plane: measure_relist(plane, run.command), runs=1
    )
    if ours:
        run.bar("relist: failed probes", ours.failed_probes, "<=", 0)
        run.bar("relist: times the Lease was lost", ours.lease_changes, "<=", 0)
        run.bar("relist: longest seconds between renewals", ours.longest_renewal_gap_s, "<", 10)
    _pause(run, "relist", ours)


def page(run):
    """Opening `loadline ui` in Chromium, on 5,000 nodes with 150,000 placed pods, and on a tenth of that"""
    tenth, ours = (
        run.on_fresh(
            f"page, {workload.name}",
            workload,
            LOADLINE,
            partial(measure_page, nodes=run.scaled(workload.nodes), command=run.command),
        )
        for workload in (workloads.TENTH, workloads.LARGEST)
    )
    if ours:
        run.bar("page: seconds until the map shows", ours.map_s, "<", 1)
    run.ratio("page: that time over a tenth's", ours, tenth, "map_s", "<=", 10)


SCENARIOS = {
    scenario.__name__.replace("_", "-"): scenario
    for scenario in (
        *(mixed, identical, distinct, helm, spread, anti_affinity, preemption, preemption_budgets),
        *(many_budgets, gang_preemption, backlog),
        *(policy, gangs, fragmentation, devices, device_memory),
        *(latency, extender, guard, plan, plan_questions, scale, relist, page),
    )
}
