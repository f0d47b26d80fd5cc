"""What `send` tells its caller, and what it never does behind the caller's back."""

import json
import time

import pytest

from scheduler.kube import resources
from scheduler.kube.client import Lane, NotSent, OutcomeUnknown
from scheduler.kube.resources import NODES, PODS
from tests.support.objects import node
from tests.support.proxy import WRITES, Calls


def create(api, name, **options):
    return api.send("POST", NODES.path(), json.dumps(node(name)).encode(), **options)


def test_replies_carry_the_status_and_the_servers_message(cluster, api, background):
    assert background.run(create(api, "a")).ok
    again = background.run(create(api, "a"))
    assert (again.ok, again.status, again.message) == (False, 409, 'nodes "a" already exists')


def test_resources_match_the_servers_discovery(cluster):
    custom = (resources.SCHEDULING_POLICIES, resources.POD_GROUPS, resources.ROLLOUTS)
    # The tests of devices follow taint rules, on a server that has them on.
    unserved = {each.api_version for each in (*custom, resources.DEVICE_TAINT_RULES)}
    if int(cluster.request("GET", "/version")["minor"]) < 34:
        unserved.add(resources.RESOURCE_CLAIMS.api_version)
    for resource in resources.BY_KIND.values():
        if resource.api_version not in unserved:
            served = cluster.request("GET", resource.path().rpartition("/")[0])["resources"]
            [entry] = [entry for entry in served if entry["name"] == resource.plural]
            assert (entry["kind"], entry["namespaced"]) == (resource.kind, resource.namespaced)


def test_a_name_cannot_reach_another_path_or_add_a_header(cluster, proxy, api, background):
    reply = background.run(api.send("GET", PODS.path("default", "a b?watch=1\r\nX: y")))
    assert reply.status == 404
    assert [call.query for call in proxy.calls()] == [{}]
    with pytest.raises(ValueError, match="not escaped"):
        background.run(api.send("GET", "/api HTTP/1.1\r\nX: y"))


def test_a_closed_port_means_not_sent(cluster, connect, background):
    closed = f"https://127.0.0.1:{cluster.plane.workspace.reserve_port()}"
    with pytest.raises(NotSent, match="connection refused"):
        background.run(create(connect(cluster.plane.write_kubeconfig(server=closed)), "a"))


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_a_cut_write_has_an_unknown_outcome_and_is_not_resent(cluster, proxy, api, background, method):
    background.run(create(api, "warms-the-connection"))
    with proxy.lose_reply(WRITES) as fault, pytest.raises(OutcomeUnknown, match="cut"):
        background.run(api.send(method, NODES.path(name="a"), b"{}"))
    assert len(fault.hits) == 1
    assert background.run(create(api, "b")).ok


def test_a_late_reply_is_not_taken_for_the_next_calls(cluster, proxy, api, background):
    background.run(create(api, "warms-the-connection"))
    with proxy.hold(WRITES), pytest.raises(OutcomeUnknown, match="timed out"):
        background.run(create(api, "late", timeout=0.2))
    assert json.loads(background.run(create(api, "next")).body)["metadata"]["name"] == "next"


def test_the_permit_is_asked_after_the_rate_limit(cluster, proxy, connect, background):
    api = connect(proxy.kubeconfig, qps=2)
    began = time.monotonic()
    background.run(create(api, "first", permit=lambda: True))
    with pytest.raises(NotSent):
        background.run(create(api, "fenced", permit=lambda: time.monotonic() < began + 0.45))
    assert len(proxy.calls(WRITES)) == 1


def test_reads_and_the_lease_do_not_wait_behind_writes(cluster, proxy, connect, background):
    api = connect(proxy.kubeconfig, qps=0.001)
    background.run(create(api, "first"))
    queued = background.start(create(api, "second"))
    for lane in (Lane.READ, Lane.LEASE):
        assert background.run(api.send("GET", NODES.path(), lane=lane)).ok
    assert not queued.done()


def test_a_429_pauses_its_lane_for_the_time_asked(cluster, proxy, api, background):
    proxy.fail(WRITES, 429, retry_after=1, times=1)
    reply = background.run(create(api, "a"))
    assert (reply.status, reply.retry_after) == (429, 1)
    assert background.run(create(api, "a")).ok
    refused, accepted = proxy.calls(Calls("POST"))
    assert accepted.time - refused.time >= 0.99
