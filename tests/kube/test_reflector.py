"""A reflector's store ends up equal to the API server, and `live` tells the truth on the way."""

import json
import time

import pytest
from prometheus_client import REGISTRY

from scheduler.kube import reflector as reflector_module
from scheduler.kube.listing import list_all
from scheduler.kube.resources import POD_GROUPS, PODS
from scheduler.model.errors import UserError
from tests.deploy.installation import PODGROUP_CRD, pod_group
from tests.kube.stores import Item
from tests.support.accounts import account, rule
from tests.support.objects import pod
from tests.support.proxy import LATER_PAGES, POD_LIST, POD_READS, POD_WATCH
from tests.support.waiting import wait_until


def count(metric):
    return REGISTRY.get_sample_value(f"loadline_{metric}_total", {"resource": "pods"}) or 0


def create(cluster, *names):
    cluster.create_all(pod(name) for name in names)


def relabel(cluster, name, **labels):
    cluster.patch("pods", name, {"metadata": {"labels": labels}})


def test_it_lists_in_pages_and_then_follows_changes(cluster, proxy, api, follow):
    create(cluster, *"abcde")
    proxy.page_size = 2
    _, store = follow(api, field_selector="metadata.name!=e")
    assert store.names() == set("abcd")
    assert proxy.calls(LATER_PAGES)
    cluster.delete("pods", "a")
    create(cluster, "f")
    wait_until(lambda: store.names() == set("bcdf"))


def test_renewals_keep_it_live_and_resume_from_bookmarks(cluster, proxy, api, follow):
    _, store = follow(api, watch_timeout=4, field_selector="metadata.name!=unseen")
    unseen = cluster.create(pod("unseen"))["metadata"]["resourceVersion"]
    wait_until(lambda: int(proxy.calls(POD_WATCH)[-1].query["resourceVersion"]) >= int(unseen))
    assert store.states == [True]
    assert len(proxy.calls(POD_LIST)) == 1


@pytest.mark.parametrize("inside_the_stream", [True, False])
def test_a_gap_that_ends_in_410_loses_no_change(cluster, proxy, api, follow, monkeypatch, inside_the_stream):
    monkeypatch.setattr(reflector_module, "_SHORT_LIST", 0)
    create(cluster, "kept", "deleted", "remade")
    reflector, store = follow(api)
    with proxy.drop(POD_READS):
        proxy.cut(POD_WATCH)
        wait_until(lambda: not reflector.live)
        cluster.delete("pods", "deleted")
        cluster.delete("pods", "remade")
        uid = cluster.create(pod("remade"))["metadata"]["uid"]
        gone = proxy.expire(POD_WATCH, times=1) if inside_the_stream else proxy.fail(POD_WATCH, 410, times=1)
    wait_until(lambda: reflector.live)
    assert gone.hits
    assert store.names() == {"kept", "remade"}
    assert store.items["default/remade"].metadata.uid == uid
    assert store.upserts.count("kept") == 1
    assert store.states == [True, False, True]


def test_an_expired_continue_token_restarts_the_list(cluster, proxy, api, follow, background):
    create(cluster, *"abcde")
    proxy.page_size = 2
    expired = proxy.fail(LATER_PAGES, 410, times=1)
    assert follow(api)[1].names() == set("abcde")
    expired_again = proxy.fail(LATER_PAGES, 410, times=1)
    assert [item.metadata.name for item in background.run(list_all(api, PODS, Item))] == list("abcde")
    assert expired.hits and expired_again.hits


def test_silence_is_noticed(cluster, proxy, api, follow):
    reflector, store = follow(api, watch_timeout=1)
    with proxy.silence(POD_WATCH):
        create(cluster, "a")
        wait_until(lambda: not reflector.live, timeout=3 + 5)
    wait_until(lambda: reflector.live)
    assert store.names() == {"a"}


@pytest.mark.parametrize("opens", [False, True])
def test_lists_that_lead_to_no_lasting_watch_are_no_progress(cluster, proxy, api, follow, opens):
    create(cluster, "a")
    reflector, _ = follow(api)
    with proxy.expire(POD_WATCH) if opens else proxy.fail(POD_WATCH, 403) as broken:
        proxy.cut(POD_WATCH)
        second, *_, last = broken.wait(5)[1:5]
        assert wait_until(lambda: reflector.stalled_for) >= last.time - second.time
    wait_until(lambda: reflector.stalled_for == 0)


def test_catching_up_just_after_a_list_is_no_stall(cluster, proxy, api, follow, background, monkeypatch):
    monkeypatch.setattr(reflector_module, "_SHORTEST_WATCH", 3600)
    create(cluster, *"abcde")
    proxy.page_size = 2
    reflector, _ = follow(api)
    with proxy.hold(LATER_PAGES) as held:
        asked = time.monotonic()
        background.start(reflector.catch_up())
        held.wait()
        assert 0 < reflector.stalled_for <= time.monotonic() - asked
    wait_until(lambda: reflector.live)


def deeply_nested_pod(cluster):
    fields = '{"f:a":' * 3000 + "{}" + "}" * 3000
    entry = {
        "manager": "m",
        "operation": "Update",
        "apiVersion": "v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": "@",
    }
    cluster.create(pod("deep"))
    patch = json.dumps({"metadata": {"managedFields": [entry]}}).replace('"@"', fields)
    return patch.encode()


def test_odd_objects_stop_no_others(cluster, api, follow, background):
    _, watched = follow(api)
    cluster.create(pod("odd", labels={"unreadable": ""}))
    huge = pod("huge")
    huge["spec"]["containers"][0]["args"] = ["x" * 1_000_000]
    cluster.create(huge)
    patch = deeply_nested_pod(cluster)
    path = PODS.path("default", "deep")
    stored = background.run(api.send("PATCH", path, patch, content_type="application/merge-patch+json"))
    assert stored.body.count(b'"f:a"') == 3000
    create(cluster, "last")
    wait_until(lambda: "last" in watched.names())
    _, listed = follow(api)
    for store in (watched, listed):
        assert store.names() == {"huge", "deep", "last"}
        assert store.errors == ["an odd object - at `$.metadata`"]
    assert len(background.run(list_all(api, PODS, Item))) == 3
    cluster.delete("pods", "deep")
    wait_until(lambda: "deep" not in watched.names())


def test_an_object_that_turns_unreadable_is_not_taken_for_deleted(cluster, api, follow, background):
    create(cluster, "a")
    reflector, store = follow(api)
    relabel(cluster, "a", unreadable="")
    background.run(reflector.catch_up())
    background.run(reflector.catch_up())
    assert (store.names(), len(store.errors)) == ({"a"}, 1)


def test_catch_up_sees_what_a_lagging_watch_has_not(cluster, proxy, api, follow, background):
    reflector, store = follow(api)
    with proxy.swallow(POD_WATCH, "late"):
        create(cluster, "late")
        background.run(reflector.catch_up())
        assert reflector.live and store.names() == {"late"}


def test_a_large_store_catches_up_without_a_list_if_it_can(
    cluster, proxy, api, follow, background, monkeypatch
):
    monkeypatch.setattr(reflector_module, "_SHORT_LIST", 0)
    create(cluster, "a")
    reflector, store = follow(api)
    lists = count("lists")
    with proxy.hold(POD_WATCH) as replay, proxy.swallow(POD_WATCH, "late") as lag:
        create(cluster, "late")
        lag.wait()
        caught_up = background.start(reflector.catch_up())
        replay.wait()
        assert not caught_up.done()
        # An event past the server's version at the call is the proof.
        create(cluster, "later")
    caught_up.result(60)
    assert "late" in store.names()
    assert count("lists") == lists


def test_an_optional_resource_is_empty_until_its_crd_comes(cluster, api, follow):
    reflector, store = follow(api, POD_GROUPS, optional=True)
    assert reflector.live
    cluster.install_crd(PODGROUP_CRD)
    cluster.create(pod_group("gang", 2))
    wait_until(lambda: store.names() == {"gang"})
    cluster.delete("customresourcedefinitions", PODGROUP_CRD["metadata"]["name"])
    wait_until(lambda: reflector.live and not store.names())


def test_the_audit_finds_no_drift_amid_churn(cluster, proxy, api, follow):
    create(cluster, *"abcdef")
    cluster.create_all([pod("odd", labels={"unreadable": ""}), pod("other", labels={"ignored": ""})])
    proxy.page_size = 3
    audits, drift = count("cache_audits"), count("cache_drift")
    _, store = follow(api, audit_period=0.01)
    deadline = time.monotonic() + 60
    while count("cache_audits") < audits + 6:
        assert time.monotonic() < deadline
        # The watch falls behind the list, and then overtakes it.
        with proxy.silence(POD_WATCH):
            cluster.delete("pods", "a")
            relabel(cluster, "f", at=str(time.monotonic()))
            time.sleep(0.05)
        create(cluster, "a")
    assert count("cache_drift") == drift
    assert store.states == [True]


def test_the_audit_mends_and_counts_lost_events(cluster, proxy, api, follow):
    create(cluster, "lost-deletion", "lost-update", "fine")
    drift = count("cache_drift")
    with proxy.swallow(POD_WATCH, "lost-"):
        reflector, store = follow(api, audit_period=0.5, watch_timeout=1)
        with proxy.fail(POD_LIST, 500):
            cluster.delete("pods", "lost-deletion")
            relabel(cluster, "lost-update", changed="yes")
            create(cluster, "lost-addition")
        wait_until(lambda: reflector.live and store.names() == {"fine", "lost-update", "lost-addition"})
    assert store.items["default/lost-update"].metadata.labels == {"changed": "yes"}
    assert count("cache_drift") == drift + 3


def test_a_start_that_cannot_work_names_the_cause(cluster, connect, follow, background):
    plane = cluster.plane
    unlistable = {
        "no permission to list pods": plane.write_kubeconfig(token=account(cluster, "nobody")),
        "list pods: .* rejected the credentials": plane.write_kubeconfig(token="wrong"),
        "cannot reach .* to list pods: connection refused": plane.write_kubeconfig(
            server=f"https://127.0.0.1:{plane.workspace.reserve_port()}"
        ),
    }
    for cause, kubeconfig in unlistable.items():
        with pytest.raises(UserError, match=cause):
            follow(connect(kubeconfig))
        with pytest.raises(UserError, match=cause):
            background.run(list_all(connect(kubeconfig), PODS, Item))
    with pytest.raises(UserError, match="no permission to watch pods"):
        follow(connect(plane.write_kubeconfig(token=account(cluster, "lister", rule("list")))))


def test_a_start_outlasts_passing_faults(cluster, proxy, api, follow):
    create(cluster, "a")
    proxy.fail(POD_LIST, 503, times=3)
    proxy.drop(POD_LIST, times=1)
    assert follow(api)[1].names() == {"a"}
