"""Writes whose outcome is unknown, that arrive late, or that are refused."""

import json
import time

import pytest

from scheduler.sandbox.api import ApiError
from tests.faults.scenery import add_nodes, assert_sound, bound, slotted_node, unit, units
from tests.support.objects import namespace, priority_class
from tests.support.proxy import BINDINGS, EVERYTHING, POD_STATUS, POD_WATCH, WRITES, Calls
from tests.support.waiting import holds_for, wait_until

ADMISSION = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "deny"}}
BINDING_RULE = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "operations": ["CREATE"],
    "resources": ["pods/binding"],
}


def binding_of(name):
    return Calls("POST", f"/pods/{name}/binding$")


@pytest.mark.parametrize("status", [None, 504], ids=["cut", "504"])
def test_a_binding_lands_but_its_reply_is_lost(cluster, proxy, run, status):
    room = add_nodes(cluster, 2)
    cluster.create_all(units(room + 5))
    # The watch would give the answer away, so it says nothing until each binding has been tried again.
    with proxy.lose_reply(BINDINGS, status, times=room // 2) as lost, proxy.swallow(POD_WATCH, "nodeName"):
        replica = run()
        lost.wait(room // 2)
        wait_until(lambda: sum(call.status == 409 for call in proxy.calls(BINDINGS)) >= room // 2)
        assert_sound(cluster, replica)
    proxy.cut(POD_WATCH)
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == room
    # Each was counted once: freeing one place lets in one pod.
    cluster.delete("pods", lost.hits[0].path.split("/")[-2])
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == room


def test_the_room_stays_held_until_the_outcome_is_known(cluster, proxy, run):
    cluster.create(slotted_node("n-0", 1))
    replica = run()
    with proxy.hold(binding_of("first"), cut=True, times=1) as in_limbo:
        # None of these answers says what became of the first try.
        refusals = [proxy.fail(binding_of("first"), status, times=1) for status in (500, 429, 401, 403)]
        with proxy.drop(binding_of("first")) as retries:
            cluster.create(unit("first"))
            in_limbo.wait()
            cluster.create(unit("second"))
            retries.wait()
            assert all(refusal.hits for refusal in refusals)
            cluster.wait_unschedulable("second", containing="Insufficient cpu")
            in_limbo.end()
            assert cluster.wait_bound("first") == "n-0"
    assert_sound(cluster, replica)
    assert not proxy.calls(binding_of("second"))
    assert len({call.body for call in proxy.calls(binding_of("first"))}) == 1


def test_a_binding_that_never_arrived_is_sent_again(cluster, proxy, run):
    add_nodes(cluster, 3)
    replica = run()
    proxy.drop(BINDINGS, times=2)
    cluster.create(unit("a"))
    assert_sound(cluster, replica)
    assert len({call.body for call in proxy.calls(BINDINGS)}) == 1
    wait_until(lambda: cluster.events("a", "Scheduled"))


def test_a_binding_is_not_sent_again_to_a_node_that_has_filled(cluster, proxy, run):
    cluster.create(slotted_node("n-0", 1))
    replica = run()
    with proxy.fail(BINDINGS, 429, retry_after=1) as overload:
        cluster.create(unit("late"))
        overload.wait()
        cluster.create(unit("rival", node="n-0", scheduler="other"))
        cluster.wait_unschedulable("late", containing="Insufficient cpu", timeout=30)
    assert_sound(cluster, replica)
    cluster.delete("pods", "rival")
    assert cluster.wait_bound("late") == "n-0"


def test_a_binding_in_doubt_keeps_its_room_but_is_not_repeated_on_a_full_node(cluster, proxy, run):
    cluster.create(slotted_node("n-0", 1))
    replica = run()
    with proxy.drop(BINDINGS) as cut:
        cluster.create(unit("late"))
        cut.wait()
        cluster.create(unit("rival", node="n-0", scheduler="other"))
        cluster.wait_unschedulable("late", containing="no longer fits n-0: Insufficient cpu", timeout=30)
    assert_sound(cluster, replica)
    assert replica.metric("scheduler_cache_size", type="assumed_pods") == 1
    cluster.delete("pods", "rival")
    assert cluster.wait_bound("late") == "n-0"


def test_a_delayed_binding_never_lands_on_a_remade_pod(cluster, proxy, run):
    cluster.create(slotted_node("n-0", 1))
    replica = run()
    with proxy.hold(BINDINGS, times=1) as delayed:
        old = cluster.create(unit("web"))
        [binding] = delayed.wait()
        cluster.delete("pods", "web")
        cluster.create(unit("web", nodeSelector={"disk": "ssd"}))
    assert json.loads(binding.body)["metadata"]["uid"] == old["metadata"]["uid"]
    assert wait_until(lambda: binding.status) == 409
    cluster.wait_unschedulable("web", containing="node affinity/selector")
    cluster.create_all(units(2))
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == 1
    assert not cluster.events("web", "Scheduled")


def test_a_late_status_write_never_marks_a_bound_pod(cluster, proxy, run):
    replica = run()
    with proxy.hold(POD_STATUS, cut=True, times=1) as late:
        cluster.create(unit("web"))
        [write] = late.wait()
        add_nodes(cluster, 1)
        cluster.wait_bound("web")
    wait_until(lambda: write.status)
    assert cluster.condition("web")["status"] == "True"
    assert_sound(cluster, replica)


def deny_bindings_of(cluster, name):
    check = {"expression": f"object.metadata.name != '{name}'", "message": "not on my watch"}
    spec = {"matchConstraints": {"resourceRules": [BINDING_RULE]}, "validations": [check]}
    cluster.create({**ADMISSION, "kind": "ValidatingAdmissionPolicy", "spec": spec})
    spec = {"policyName": "deny", "validationActions": ["Deny"]}
    cluster.create({**ADMISSION, "kind": "ValidatingAdmissionPolicyBinding", "spec": spec})
    wait_until_refused(cluster, name, "not on my watch")


def wait_until_refused(cluster, name, reason):
    """The API server takes a moment to load an admission rule. The pod must not exist yet."""

    def refused():
        with pytest.raises(ApiError) as refusal:
            cluster.bind(name, "n-0")
        return reason in str(refusal.value)

    wait_until(refused)


def test_admission_always_denies_one_binding(cluster, proxy, run):
    room = add_nodes(cluster, 1)
    deny_bindings_of(cluster, "denied")
    replica = run()
    cluster.create(priority_class("urgent", 10, preemptionPolicy="Never"))
    cluster.create(unit("denied", priorityClassName="urgent"))
    cluster.wait_unschedulable("denied", containing="not on my watch")
    first, second, third = wait_until(lambda: len(tries := proxy.calls(BINDINGS)) >= 3 and tries[:3])
    assert third.time - first.time > 1.5 and second.time - first.time > 0.2
    # It comes first in the queue, and yet the others get every place.
    cluster.create_all(units(room + 1))
    assert_sound(cluster, replica, excused=["denied"])
    assert len(bound(cluster)) == room
    assert not cluster.events("denied", "Scheduled")
    assert any(
        "not on my watch" in event["message"] for event in cluster.events("denied", "FailedScheduling")
    )


def test_a_webhook_that_is_down_for_one_pod_starves_nobody(cluster, proxy, run):
    """The API server answers 500, which otherwise leaves it open whether the binding landed."""
    cluster.create(slotted_node("n-0", 1))
    hook = {
        "name": "gate.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{cluster.plane.workspace.reserve_port()}"},
        "rules": [BINDING_RULE],
        "matchConditions": [{"name": "one-pod", "expression": "request.name == 'denied'"}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    cluster.create({**ADMISSION, "kind": "ValidatingWebhookConfiguration", "webhooks": [hook]})
    wait_until_refused(cluster, "denied", "failed calling webhook")
    cluster.create(unit("denied"))
    replica = run()
    cluster.wait_unschedulable("denied", containing="failed calling webhook")
    cluster.create(unit("next"))
    cluster.wait_bound("next", timeout=30)
    assert_sound(cluster, replica)


def test_a_delayed_eviction_never_hits_a_remade_pod(cluster, proxy, run):
    cluster.create_all([slotted_node("n-0", 1), priority_class("high", 10)])
    cluster.create_all([unit("web", node="n-0"), unit("urgent", priorityClassName="high")])
    with proxy.hold(Calls("DELETE", "/pods/web$")) as delayed:
        replica = run()
        [eviction] = delayed.wait()
        cluster.delete("pods", "web")
        cluster.create(unit("web"))
    assert wait_until(lambda: eviction.status) == 409
    assert_sound(cluster, replica)
    assert cluster.placements() == {"urgent": "n-0", "web": None}
    assert not cluster.events("web", "Preempted")


def test_bursts_of_429_and_5xx(cluster, proxy, run):
    room = add_nodes(cluster, 12)
    replica = run()
    for number, (status, retry_after) in enumerate([(429, 1), (500, None), (503, 1)]):
        with proxy.fail(EVERYTHING, status, retry_after=retry_after, chance=0.6) as burst:
            cluster.create_all(units(room // 3 + 2, f"p{number}"))
            burst.wait(20)
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == room


def test_it_slows_down_while_the_server_says_429(cluster, proxy, run):
    room = add_nodes(cluster, 2)
    replica = run()
    with proxy.fail(WRITES, 429, retry_after=1) as overload:
        began = time.monotonic()
        cluster.create_all(units(room))
        overload.wait()
        holds_for(2, lambda: len(overload.hits) <= 3 * room * (time.monotonic() - began + 1))
    assert_sound(cluster, replica)


def test_a_terminating_namespace_holds_up_nobody(cluster, proxy, run):
    room = add_nodes(cluster, 1)
    cluster.create(namespace("closing"))
    cluster.create_all(units(3, "doomed", namespace="closing"))
    # No namespace controller runs, so it stays terminating. The server refuses all that is created in it.
    cluster.delete("namespaces", "closing")
    replica = run()
    wait_until(lambda: proxy.calls(BINDINGS))
    cluster.create_all(units(room + 1))
    assert_sound(cluster, replica, excused=[f"doomed-{number}" for number in range(3)])
    assert len(bound(cluster)) == room
    placed = sum(map(bool, cluster.placements("default").values()))
    wait_until(lambda: len(cluster.events(reason="Scheduled", namespace="default")) == placed)
    assert len(proxy.calls(Calls("POST", "/namespaces/closing/"))) < 60
