"""Loadline or the API server stops in the middle of a burst."""

import signal

from tests.faults.scenery import (
    add_nodes,
    add_nodes_under_policy,
    assert_sound,
    bound,
    election,
    units,
    varied,
)
from tests.support.proxy import BINDINGS
from tests.support.waiting import holds_for, wait_until


def test_killed_again_and_again(cluster, proxy, run):
    # A life binds about 50 pods, and 100 more for each second that its kill is late on a busy machine.
    room = add_nodes_under_policy(cluster, 60)
    cluster.create_all(varied(f"p-{number}", number) for number in range(room + 40))
    for _ in range(4):
        before = len(bound(cluster))
        # Of each life's bindings, some are answered and some land after its death.
        with proxy.hold(BINDINGS, chance=0.25) as under_way:
            victim = run("--kube-api-qps=100", ready=False)
            under_way.wait(5)
            victim.kill()
        wait_until(lambda: all(call.status for call in under_way.hits))
        assert before < len(bound(cluster)) < room
    assert_sound(cluster, run())
    assert len(bound(cluster)) == room


def test_the_api_server_is_killed_and_comes_back(private_cluster, run):
    cluster = private_cluster
    room = add_nodes(cluster, 30)
    cluster.create_all(units(room + 30))
    # Straight to the server, so that calls meet real resets and refused connections.
    replica = run("--kube-api-qps=150", "--watch-timeout=2s", kubeconfig=cluster.kubeconfig, ready=False)
    wait_until(lambda: len(bound(cluster)) >= 20, interval=0.01)
    cluster.plane.kill_apiserver()
    wait_until(lambda: replica.status("/readyz") == 503)
    assert replica.status("/healthz") == 200
    cluster.plane.start_apiserver()
    assert_sound(cluster, replica)
    assert len(bound(cluster)) == room


def test_sigterm_finishes_the_bindings_in_flight(cluster, proxy, run):
    add_nodes(cluster, 1)
    replica = run()
    with proxy.hold(BINDINGS) as in_flight:
        cluster.create_all(units(5))
        in_flight.wait(5)
        replica.signal(signal.SIGTERM)
        holds_for(1, replica.is_running)
    assert replica.wait() == 0
    assert len(bound(cluster)) == 5
    assert len(cluster.events(reason="Scheduled")) == 5


def test_sigterm_gives_up_on_a_reply_and_leaves_the_lease_to_expire(cluster, proxy, run):
    """A standby that took over at once could give away the room of a binding that is still on its way."""
    add_nodes(cluster, 1)
    replica = run(*election(120, 80))
    with proxy.hold(BINDINGS) as unanswered:
        cluster.create_all(units(5))
        unanswered.wait(5)
        # The kubelet's patience, by default.
        assert replica.stop(timeout=30) == 0
        assert cluster.get("leases", "loadline")["spec"]["holderIdentity"]
    wait_until(lambda: all(call.status for call in unanswered.hits))
