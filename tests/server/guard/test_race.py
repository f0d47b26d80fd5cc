"""Loadline, installed by default, beside the real kube-scheduler and beside bindings made by hand."""

import json
import time
from collections import Counter

import pytest

from tests.deploy.installation import install
from tests.server.guard.installed import (
    ENFORCED,
    LIMITS,
    STOCK_RATE,
    refusal,
    review,
    reviews,
    service_address,
    works,
)
from tests.support.objects import limited, namespace, node, pod, priority_class, theirs
from tests.support.proxy import BINDINGS, POD_WATCH, WATCHES, Calls
from tests.support.waiting import holds_for, wait_until


def both(count):
    return [make(f"{make.__name__}-{number}", "1") for number in range(count) for make in (pod, theirs)]


def assert_fills(cluster, nodes, each):
    def fills():
        counts = Counter(filter(None, cluster.placements().values()))
        assert max(counts.values(), default=0) <= each, counts
        return counts.total()

    wait_until(
        lambda: fills() == nodes * each, lambda: f"full nodes, with {fills()} pods bound", interval=0.3
    )
    holds_for(1.5, fills, interval=0.3)


def test_both_schedulers_wait_for_nodes_that_join(cluster, installed, kube_scheduler):
    cluster.create_all(both(60))
    leader, _ = installed.leader(), installed.start()
    kube_scheduler(STOCK_RATE)
    cluster.wait_unschedulable("theirs-59")
    for number in range(8):
        cluster.create(node(f"n-{number}", "10"))
        time.sleep(1)
    assert_fills(cluster, 8, 10)
    assert reviews(leader, "disagreement") == 0


def test_both_schedulers_get_a_burst(cluster, installed, kube_scheduler):
    cluster.create_all(node(f"n-{number}", "10") for number in range(50))
    leader, _ = installed.leader(), installed.start()
    kube_scheduler(STOCK_RATE)
    cluster.create(theirs("first", "1"))
    cluster.wait_bound("first")
    cluster.create_all(both(300))
    assert_fills(cluster, 50, 10)
    assert reviews(leader, "admitted") > 1 and reviews(leader, "disagreement") == 0


@pytest.mark.parametrize("binds", [False, True], ids=["without /bind", "with /bind"])
def test_the_extenders_caps_hold_in_a_burst(cluster, installed, kube_scheduler, binds):
    cluster.create_all([LIMITS, *(node(f"n-{number}", memory="10G") for number in range(10))])
    cluster.create_all(limited(f"p-{number}") for number in range(200))
    leader = installed.leader(*["--extender-bind"] * binds)
    extender = {"urlPrefix": leader.url, "filterVerb": "filter", "nodeCacheCapable": True, "ignorable": True}
    kube_scheduler({"extenders": [extender | ({"bindVerb": "bind"} if binds else {})]})
    assert_fills(cluster, 10, 2)


def test_a_binding_that_the_extender_refused_is_not_made_behind_its_back(cluster, installed):
    cluster.create_all(
        [LIMITS, node("n", memory="10G"), limited("there", "8G", node="n"), limited("unasked")]
    )
    asked = cluster.create(limited("asked"))["metadata"]
    leader = installed.leader("--extender-bind")
    call = {"PodName": "asked", "PodNamespace": "default", "PodUID": asked["uid"], "Node": "n"}
    assert "limit ratio" in leader.request("POST", "/bind", json=call).json()["Error"]
    # What kube-scheduler does next, where the extender is ignorable.
    assert "limit ratio" in refusal(cluster, "asked", "n")
    assert refusal(cluster, "unasked", "n") is None


def test_kube_scheduler_tries_again_when_bind_refuses(cluster, installed, kube_scheduler):
    """With no /filter, it chooses the node that the policy refuses, until that one is closed."""
    cluster.create_all([LIMITS, node("n", memory="1G"), limited("p")])
    leader = installed.leader("--extender-bind")
    kube_scheduler({"extenders": [{"urlPrefix": leader.url, "bindVerb": "bind", "ignorable": True}]})
    cluster.wait_unschedulable("p", containing="the scheduling policy keeps pod default/p off n")
    cluster.patch("nodes", "n", {"spec": {"unschedulable": True}})
    cluster.create(node("roomy"))
    assert cluster.wait_bound("p") == "roomy"


def test_the_guard_needs_no_lease_and_no_policy_in_the_cluster(cluster, loadline, tmp_path):
    install(cluster)
    (tmp_path / "policy.json").write_text(json.dumps(LIMITS))
    cluster.create_all([node("n"), namespace("strict", ENFORCED), pod("own", "3"), theirs("late", "2")])
    cluster.create(limited("greedy", "99G", namespace="strict"))
    admission = "--admission-listen={}:{}".format(*service_address(cluster))
    replica = loadline(admission, "--policy", tmp_path / "policy.json")
    assert cluster.wait_bound("own") == "n"
    wait_until(lambda: works(replica))
    assert "Loadline has placed default/own" in refusal(cluster, "late", "n")
    assert "limit ratio" in refusal(cluster, "greedy", "n", "strict")


def test_the_label_holds_a_namespace_to_the_policy_but_not_the_system(cluster, installed):
    cluster.create_all([LIMITS, node("n", memory="10G"), namespace("strict", ENFORCED)])
    cluster.patch("namespaces", "kube-system", {"metadata": {"labels": ENFORCED}})
    leader = installed.leader()
    cluster.create_all(limited(name, namespace="strict") for name in "abcd")
    cluster.create_all(limited(name, namespace="kube-system") for name in "ab")
    assert [refusal(cluster, name, "n", "strict") for name in "ab"] == [None, None]
    for _ in range(5):
        assert "limit ratio of pool general" in refusal(cluster, "c", "n", "strict")
    assert refusal(cluster, "a", "n", "kube-system") is None
    assert (reviews(leader, "admitted"), reviews(leader, "policy")) == (3, 5)

    leader.kill()
    assert "failed calling webhook" in refusal(cluster, "d", "n", "strict")
    assert refusal(cluster, "b", "n", "kube-system") is None


def test_kube_schedulers_preemptor_keeps_the_room_of_its_first_victim(cluster, installed, kube_scheduler):
    slow = {"terminationGracePeriodSeconds": 600, "node": "n"}
    cluster.create_all(
        [node("n"), priority_class("high", 9), theirs("a", "2", **slow), theirs("b", "2", **slow)]
    )
    installed.leader()
    cluster.create(pod("lesser", "2"))
    cluster.wait_unschedulable("lesser")
    kube_scheduler()
    cluster.create(theirs("urgent", "4", priorityClassName="high"))
    wait_until(lambda: cluster.get("pods", "urgent")["status"].get("nominatedNodeName"), "a nomination")
    wait_until(lambda: all("deletionTimestamp" in cluster.get("pods", name)["metadata"] for name in "ab"))
    cluster.delete("pods", "a")
    cluster.create(pod("witness"))
    cluster.wait_bound("witness")
    holds_for(1, lambda: not cluster.node_of("lesser"))
    cluster.delete("pods", "b")
    assert cluster.wait_bound("urgent") == "n"
    assert cluster.node_of("lesser") is None


def test_a_collision_is_refused_three_times_and_an_unsent_binding_then_gives_way(cluster, installed, proxy):
    unknown_to_loadline = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
    cluster.create_all([node("n"), theirs("late", "3", **unknown_to_loadline), theirs("small", "1")])
    leader = installed.leader(server=proxy.url)
    with proxy.fail(BINDINGS, 429) as busy:
        cluster.create(pod("own", "3"))
        wait_until(lambda: proxy.calls(Calls("POST", "/own/binding$")), "Loadline to place its pod")
        assert "Loadline has placed default/own: Insufficient cpu" in refusal(
            cluster, "late", "n", dryRun="All"
        )
        for _ in range(3):
            assert "Insufficient cpu" in refusal(cluster, "late", "n")
        assert refusal(cluster, "late", "n") is None
        assert busy.hits
    cluster.wait_unschedulable("own", containing="Insufficient cpu")
    assert (reviews(leader, "collision"), reviews(leader, "disagreement")) == (3, 1)


@pytest.mark.parametrize("news", ["room", "node"])
def test_what_the_other_scheduler_heard_of_first_is_not_given_away(cluster, installed, proxy, news):
    cluster.create_all([node("n"), theirs("old", "4", node="n"), pod("own", "4")])
    leader = installed.leader(server=proxy.url)
    cluster.wait_unschedulable("own")
    with proxy.silence(POD_WATCH if news == "room" else WATCHES):
        cluster.delete("pods", "old") if news == "room" else cluster.create(node("new"))
        cluster.create(theirs("unseen", "4"))
        assert refusal(cluster, "unseen", "n" if news == "room" else "new") is None
        assert leader.metric("loadline_guard_counted_pods") == 1
    wait_until(lambda: leader.metric("loadline_guard_counted_pods") == 0, "the watch to show the binding")
    holds_for(0.5, lambda: not cluster.node_of("own"))


def test_a_forged_review_holds_room_briefly_and_evicts_nobody(cluster, installed):
    cluster.create_all([node("n"), priority_class("high", 9), pod("victim", "1", node="n")])
    cluster.create_all([pod(name, cpu, scheduler="absent") for name, cpu in (("fits", "3"), ("large", "4"))])
    leader = installed.leader()
    for name in ("large", "ghost", "victim", "fits"):
        assert installed.call(leader, "/binding", json=review(name, "n")).json()["response"]["allowed"]
        assert leader.metric("loadline_guard_counted_pods") == (name == "fits")
    cluster.create(pod("urgent", "1", priorityClassName="high"))
    cluster.wait_unschedulable("urgent")
    assert cluster.wait_bound("urgent", timeout=90) == "n"
    assert "deletionTimestamp" not in cluster.get("pods", "victim")["metadata"]
    assert leader.metric("loadline_guard_lapsed_counts_total") == 1


def test_an_eviction_goes_ahead_once_the_count_comes_true(cluster, installed, kubelet):
    cluster.create_all(
        [node("n"), priority_class("high", 9), pod("victim", "1", node="n"), theirs("theirs", "3")]
    )
    leader = installed.leader()
    installed.call(leader, "/binding", json=review("theirs", "n"))
    cluster.create(pod("urgent", "1", priorityClassName="high"))
    cluster.wait_unschedulable("urgent")
    holds_for(1, lambda: cluster.find("pods", "victim"))
    assert refusal(cluster, "theirs", "n") is None
    assert cluster.wait_bound("urgent", timeout=20) == "n"
    assert cluster.find("pods", "victim") is None
