"""A large store is proved to be as new as the server, without a list where that can be done."""

import pytest

from scheduler.kube import reflector as reflector_module
from scheduler.kube.listing import Collection
from scheduler.kube.resources import PODS
from tests.support.objects import pod
from tests.support.proxy import LATER_PAGES, POD_WATCH, Calls
from tests.support.waiting import holds_for, wait_until

PAGES = Calls("GET", "/v1/pods$", watch=False)


@pytest.fixture(autouse=True)
def every_store_is_large(monkeypatch):
    monkeypatch.setattr(reflector_module, "_SHORT_LIST", 0)


def write_other_kinds(cluster):
    """Returns etcd's revision."""
    for api_version, kind in (("coordination.k8s.io/v1", "Lease"), ("v1", "ConfigMap")):
        metadata = {"generateName": "other-", "namespace": "default"}
        written = cluster.create({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    return int(written["metadata"]["resourceVersion"])


def test_a_bookmark_is_proof(etcd_reports_progress, private_cluster, proxy, api, follow, background):
    private_cluster.create(pod("a"))
    reflector, _ = follow(api)
    revision = write_other_kinds(private_cluster)
    wait_until(lambda: int(background.run(Collection(api, PODS).cached_version())) >= revision)
    before, nudges = len(proxy.calls(PAGES)), []

    async def nudge():
        nudges.append(1)

    background.run(reflector.catch_up(nudge))
    assert [call.query for call in proxy.calls(PAGES)[before:]] == [{"limit": "1"}]
    assert not nudges


def test_without_a_bookmark_the_store_is_compared_with_one_list(cluster, proxy, api, follow, background):
    cluster.create_all(map(pod, "abc"))
    reflector, store = follow(api)
    revision = write_other_kinds(cluster)
    before = len(proxy.calls(PAGES))
    background.run(reflector.catch_up())
    assert [call.query["limit"] for call in proxy.calls(PAGES)[before:]] == ["1", "500"]
    assert int(proxy.calls(POD_WATCH)[-1].query["resourceVersion"]) >= revision
    cluster.create(pod("d"))
    wait_until(lambda: store.names() == set("abcd"))


def test_an_event_ends_the_comparison(cluster, proxy, api, follow, background):
    cluster.create_all(map(pod, "abc"))
    proxy.page_size = 2
    reflector, store = follow(api)
    write_other_kinds(cluster)
    with proxy.hold(LATER_PAGES) as held:
        caught_up = background.start(reflector.catch_up())
        held.wait()
        assert not caught_up.done()
        cluster.create(pod("d"))
        caught_up.result(60)
    assert store.names() == set("abcd")


@pytest.mark.parametrize("change", ["addition", "update", "deletion"])
def test_a_watch_that_says_nothing_is_no_proof(cluster, proxy, api, follow, background, change):
    cluster.create_all(map(pod, ["kept", "unseen"]))
    reflector, store = follow(api)
    with proxy.swallow(POD_WATCH, '"type"'):
        if change == "addition":
            cluster.create(pod("new"))
        elif change == "update":
            cluster.patch("pods", "unseen", {"metadata": {"labels": {"changed": "yes"}}})
        else:
            cluster.delete("pods", "unseen")
        background.run(reflector.catch_up())
    served = {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in cluster.list("pods")}
    assert {each.metadata.name: each.metadata.resource_version for each in store.items.values()} == served


def test_an_event_from_before_the_call_is_no_proof(cluster, proxy, api, follow, background, monkeypatch):
    # No bookmark may vouch for the event that the proxy withholds.
    monkeypatch.setattr(reflector_module, "_REPLAY_SECONDS", 2)
    cluster.create_all(map(pod, "abc"))
    proxy.page_size = 2
    reflector, store = follow(api)
    with proxy.swallow(POD_WATCH, '"name":"late"'), proxy.hold(LATER_PAGES):
        with proxy.silence(POD_WATCH):
            cluster.create(pod("early"))
            cluster.create(pod("late"))
            caught_up = background.start(reflector.catch_up())
            wait_until(lambda: not reflector.live)
        wait_until(lambda: "early" in store.names())
        holds_for(0.5, lambda: not caught_up.done())
    caught_up.result(60)
    assert "late" in store.names()
