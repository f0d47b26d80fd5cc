"""Two replicas, of which only one may bind. The one behind the proxy is the one under test."""

import signal
import time

from scheduler.controller.nudge import ANNOTATION
from tests.faults.scenery import (
    add_nodes,
    assert_sound,
    bound,
    election,
    is_leading,
    slotted_node,
    unit,
    units,
)
from tests.support.objects import node, priority_class
from tests.support.proxy import BINDINGS, LATER_PAGES, LEASE, POD_LIST, POD_READS, POD_WATCH, Calls
from tests.support.waiting import holds_for, wait_until

SHORT = election(6, 5)
LONG = election(120, 80)
PAST_A_PAGE = 501


def test_a_frozen_leader_resumes_and_binds_nothing(cluster, proxy, run):
    room = add_nodes(cluster, 10)
    # The rate limit leaves it with decisions made and not yet sent.
    frozen = run(*SHORT, "--kube-api-qps=5")
    wait_until(lambda: is_leading(frozen))
    standby = run(*LONG, kubeconfig=cluster.kubeconfig)
    cluster.create_all(units(room))
    wait_until(lambda: proxy.calls(BINDINGS))
    frozen.signal(signal.SIGSTOP)
    # These take the places that the frozen leader has in mind for others.
    cluster.create(priority_class("urgent", 10, preemptionPolicy="Never"))
    cluster.create_all(units(room // 2, "urgent", priorityClassName="urgent"))
    wait_until(lambda: len(bound(cluster)) == room)
    sent = len(proxy.calls(BINDINGS))
    frozen.signal(signal.SIGCONT)
    holds_for(1.5, lambda: len(proxy.calls(BINDINGS)) == sent)
    assert not is_leading(frozen)
    assert_sound(cluster, frozen, standby)

    # What it had assumed is forgotten, so it can lead again.
    assert standby.stop() == 0
    for name in sorted(bound(cluster))[:3]:
        cluster.delete("pods", name)
    assert_sound(cluster, frozen)
    assert len(bound(cluster)) == room


def test_a_leader_that_cannot_renew_stops_binding_until_it_can(cluster, proxy, run):
    add_nodes(cluster, 1)
    leader = run(*SHORT)
    wait_until(lambda: is_leading(leader))
    with proxy.hold(LEASE):
        wait_until(lambda: not is_leading(leader))
        cluster.create(unit("late"))
        holds_for(1, lambda: not proxy.calls(BINDINGS))
        assert leader.status("/healthz") == 200
    assert_sound(cluster, leader)


def test_a_new_leader_catches_up_before_its_first_decision(cluster, proxy, run):
    room = add_nodes(cluster, 1)
    first = run(*LONG, kubeconfig=cluster.kubeconfig)
    wait_until(lambda: is_leading(first))
    # With long timings, its watch looks healthy all the time that it lags.
    second = run(*LONG, "--watch-timeout=120s")
    cluster.create(unit("waiting", nodeSelector={"open": "yes"}))
    cluster.wait_unschedulable("waiting")
    with proxy.silence(POD_READS):
        cluster.create_all(units(room))
        wait_until(lambda: len(bound(cluster)) == room)
        cluster.patch("nodes", "n-0", {"metadata": {"labels": {"open": "yes"}}})
        assert first.stop() == 0
        wait_until(lambda: is_leading(second))
        holds_for(1, lambda: not proxy.calls(BINDINGS))
    assert_sound(cluster, second)
    assert not proxy.calls(BINDINGS)


def test_a_warm_standby_takes_over_within_five_seconds_of_a_clean_exit(cluster, proxy, run):
    add_nodes(cluster, 1)
    default_timings = ("--leader-elect", "--leader-elect-namespace=default")
    leader = run(*default_timings, kubeconfig=cluster.kubeconfig)
    wait_until(lambda: is_leading(leader))
    standby = run(*default_timings)
    assert cluster.get("leases", "loadline")["spec"]["leaseDurationSeconds"] == 15
    assert proxy.calls(POD_LIST) and proxy.calls(POD_WATCH) and not is_leading(standby)
    assert leader.stop() == 0
    exited = time.monotonic()
    cluster.create(unit("next"))
    cluster.wait_bound("next")
    assert proxy.calls(BINDINGS)[0].time - exited < 5
    assert_sound(cluster, standby)


def leader_and_standby_over_many_pods(cluster, run):
    """More pods than one page holds, and room for one more."""
    cluster.create_all([slotted_node("n-0", 1), node("full", "60", pods=PAST_A_PAGE)])
    cluster.create_all(units(PAST_A_PAGE, "placed", node="full"))
    leader = run(*LONG, kubeconfig=cluster.kubeconfig)
    wait_until(lambda: is_leading(leader))
    return leader, run(*LONG, "--watch-timeout=120s")


def test_a_takeover_of_a_quiet_cluster_lists_no_pods(etcd_reports_progress, private_cluster, proxy, run):
    leader, standby = leader_and_standby_over_many_pods(private_cluster, run)
    with proxy.hold(LATER_PAGES):
        assert leader.stop() == 0
        # No pod is written until it decides, which the extender's answer shows.
        call = {"Pod": unit("asked", scheduler="default-scheduler"), "NodeNames": ["n-0"]}
        wait_until(lambda: standby.request("POST", "/filter", json=call).status == 200)
    assert standby.metric("loadline_lists_total", resource="pods") == 1


def test_with_an_old_etcd_a_write_to_a_waiting_pod_spares_the_list(cluster, proxy, run):
    leader, standby = leader_and_standby_over_many_pods(cluster, run)
    with proxy.hold(LATER_PAGES):
        with proxy.fail(LEASE, 503):
            assert leader.stop() == 0
            cluster.create(unit("next"))
        assert cluster.wait_bound("next") == "n-0"
    assert ANNOTATION in cluster.get("pods", "next")["metadata"]["annotations"]
    assert standby.metric("loadline_lists_total", resource="pods") == 1


def test_a_standby_that_is_behind_on_many_pods_does_not_decide_early(cluster, proxy, run):
    leader, standby = leader_and_standby_over_many_pods(cluster, run)
    cluster.create(unit("waiting", nodeSelector={"open": "yes"}))
    cluster.wait_unschedulable("waiting")
    with proxy.silence(POD_WATCH), proxy.hold(LATER_PAGES) as comparison:
        cluster.create(unit("unseen"))
        assert cluster.wait_bound("unseen") == "n-0"
        cluster.patch("nodes", "n-0", {"metadata": {"labels": {"open": "yes"}}})
        assert leader.stop() == 0
        wait_until(lambda: comparison.hits or proxy.calls(BINDINGS))
        holds_for(1, lambda: not proxy.calls(BINDINGS))
    assert_sound(cluster, standby)
    assert not proxy.calls(BINDINGS)


def test_a_binding_in_doubt_keeps_its_room_into_the_next_term(cluster, proxy, run):
    """An API server that stalls costs the Lease and delays a binding, both at once."""
    cluster.create_all([slotted_node("n-0", 1), priority_class("urgent", 10, preemptionPolicy="Never")])
    leader = run(*SHORT)
    with proxy.hold(Calls("POST", "/first/binding$")) as stalled:
        cluster.create(unit("first"))
        stalled.wait()
        with proxy.hold(LEASE):
            wait_until(lambda: not is_leading(leader), interval=0.25)
            cluster.create(unit("second", priorityClassName="urgent"))
        cluster.wait_unschedulable("second", containing="Insufficient cpu")
    assert cluster.wait_bound("first") == "n-0"
    assert_sound(cluster, leader)
