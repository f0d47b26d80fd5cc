"""Loadline's view of the cluster is cut, expires, goes silent or is wrong."""

from tests.faults.checker import assert_settles
from tests.faults.scenery import add_nodes, assert_no_drift, assert_sound, bound, slotted_node, unit, units
from tests.support.etcd import Etcd
from tests.support.objects import pod
from tests.support.proxy import BINDINGS, LATER_PAGES, POD_READS, POD_WATCH, WATCHES, Calls
from tests.support.waiting import holds_for, wait_until

AUDIT = "--audit-period=2s"


def test_pods_are_deleted_and_remade_during_a_gap_that_ends_in_410(cluster, proxy, run):
    room = add_nodes(cluster, 2)
    cluster.create_all(units(room + 4))
    replica = run(AUDIT)
    assert_sound(cluster, replica)
    deleted, remade, shrunk, *_ = sorted(bound(cluster))
    waiting = min(set(cluster.placements()) - bound(cluster))
    with proxy.drop(POD_READS) as gap:
        proxy.cut(POD_WATCH)
        gap.wait()
        node = cluster.node_of(shrunk)
        for name in (deleted, remade, shrunk, waiting):
            cluster.delete("pods", name)
        cluster.create_all(
            [unit(remade), unit(waiting), pod(shrunk, cpu="50m", node=node, scheduler="other")]
        )
        expired = proxy.expire(POD_WATCH, times=1)
    expired.wait()
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == room
    assert_no_drift(replica)


def test_room_taken_during_a_gap_is_not_given_out_again(cluster, proxy, run):
    room = add_nodes(cluster, 1)
    cluster.create(unit("waiting", nodeSelector={"open": "yes"}))
    replica = run()
    cluster.wait_unschedulable("waiting")
    with proxy.drop(POD_READS) as gap:
        proxy.cut(POD_WATCH)
        gap.wait(2)
        cluster.create_all(units(room, node="n-0", scheduler="other"))
        cluster.patch("nodes", "n-0", {"metadata": {"labels": {"open": "yes"}}})
        holds_for(1, lambda: not proxy.calls(BINDINGS))
    wait_until(lambda: "Insufficient cpu" in cluster.wait_unschedulable("waiting"))
    assert_sound(cluster, replica)


def test_a_continue_token_expires_in_the_middle_of_a_list(cluster, proxy, run):
    room = add_nodes(cluster, 1)
    # The waiting pods come first in the list, and those that fill the node last.
    cluster.create_all([*units(5, "a"), *units(room - 2, "z", node="n-0")])
    proxy.page_size = 4
    expired = proxy.fail(LATER_PAGES, 410, times=3)
    replica = run(AUDIT)
    expired.wait(3)
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == room
    assert_no_drift(replica)


def test_a_silent_watch_is_noticed_and_the_probes_say_so(cluster, proxy, run):
    add_nodes(cluster, 1)
    replica = run("--watch-timeout=2s")
    with proxy.silence(POD_READS):
        cluster.create(unit("unseen"))
        # tests/kube/test_reflector.py holds it to the stated time.
        wait_until(lambda: replica.metric("loadline_watch_live", resource="pods") == 0, interval=0.1)
        assert replica.status("/readyz") == 503
        assert replica.status("/healthz") == 200
        assert replica.metric("loadline_watch_gaps_total", resource="pods") >= 1
    assert_sound(cluster, replica)
    assert bound(cluster) == {"unseen"}


def test_a_binding_that_a_restore_of_etcd_undid_is_made_again(cluster, proxy, run):
    add_nodes(cluster, 1)
    cluster.create(unit("web"))
    etcd = Etcd(cluster.plane)
    backup = etcd.read(b"/registry/pods/")
    replica = run()
    assert_sound(cluster, replica)
    etcd.put(backup)
    wait_until(lambda: len(proxy.calls(BINDINGS)) == 2, timeout=30)
    assert_sound(cluster, replica)


def test_a_full_node_is_deleted_and_added_again(cluster, proxy, run):
    room = add_nodes(cluster, 1)
    cluster.create_all(units(room))
    replica = run(AUDIT)
    assert_sound(cluster, replica)
    cluster.delete("nodes", "n-0")
    cluster.create(unit("extra"))
    cluster.wait_unschedulable("extra", containing="no nodes available")
    cluster.create(slotted_node("n-0"))
    cluster.wait_unschedulable("extra", containing="Insufficient cpu")

    # The same again, unseen, and with room for one more.
    with proxy.drop(Calls("GET")) as gap:
        proxy.cut(WATCHES)
        gap.wait()
        cluster.delete("nodes", "n-0")
        cluster.create_all([slotted_node("n-0", room + 1), unit("one-too-many")])
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == room + 1
    assert_no_drift(replica)


def test_the_audit_mends_and_counts_a_lost_deletion(cluster, proxy, run):
    room = add_nodes(cluster, 1)
    cluster.create_all([*units(room - 1, node="n-0"), unit("leaked", node="n-0"), unit("next")])
    replica = run(AUDIT, "--watch-timeout=2s")
    cluster.wait_unschedulable("next")
    with proxy.swallow(POD_WATCH, "leaked"):
        cluster.delete("pods", "leaked")
        # A later event, after which the watch can never deliver the deletion.
        cluster.patch("pods", "p-0", {"metadata": {"labels": {"touched": "yes"}}})
        assert_settles(cluster.plane)
    assert replica.metric("loadline_cache_drift_total", resource="pods") == 1


def test_odd_pods_stop_no_others(cluster, run):
    add_nodes(cluster, 1)
    replica = run()
    huge = unit("huge")
    huge["spec"]["containers"][0]["args"] = ["x" * 1_000_000]
    cluster.create_all([huge, pod("greedy", memory="50E"), *units(3)])
    assert_sound(cluster, replica)
    assert bound(cluster) == {"huge", "p-0", "p-1", "p-2"}
