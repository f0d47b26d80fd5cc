"""Electors on a real Lease. tests/faults checks what `loadline run` makes of them."""

import time

import pytest

from scheduler.kube.lease import Elector, Listener, Timings
from scheduler.model.errors import UserError
from tests.support.accounts import account, rule
from tests.support.proxy import LEASE, Calls
from tests.support.waiting import holds_for, wait_until

QUICK = Timings(2, 1.5, 0.1)
PATIENT = Timings(60, 40, 0.1)


@pytest.fixture
def elect(connect, background):
    def start(identity, kubeconfig, timings, namespace="default"):
        changes = []
        api = connect(kubeconfig)
        elector = Elector(
            api, namespace, "lease", identity, timings, {Listener.MAIN: f"{identity}:1"}, changes.append
        )
        elector.changes, elector.running = changes, background.start(elector.run())
        return elector

    return start


def test_a_release_hands_over_without_waiting_for_expiry(cluster, elect, background):
    first = elect("first", cluster.kubeconfig, PATIENT)
    wait_until(first.is_leader)
    cluster.patch("leases", "lease", {"metadata": {"labels": {"kept": "yes"}}})
    second = elect("second", cluster.kubeconfig, PATIENT)
    wait_until(lambda: second.address_of_leader(Listener.MAIN) == "first:1")
    assert not second.is_leader()
    background.run(first.release())
    wait_until(second.is_leader, timeout=20)
    assert (first.changes, second.changes) == ([True, False], [True])
    lease = cluster.get("leases", "lease")
    assert (lease["spec"]["holderIdentity"], lease["spec"]["leaseTransitions"]) == ("second", 1)
    assert lease["metadata"]["labels"] == {"kept": "yes"}


def test_a_leader_that_is_cut_off_stops_first_and_returns_as_a_standby(cluster, proxy, elect, background):
    first = elect("first", proxy.kubeconfig, QUICK)
    wait_until(first.is_leader)
    with proxy.hold(LEASE):
        second = elect("second", cluster.kubeconfig, PATIENT)
        wait_until(second.is_leader, interval=0.005)
        assert not first.is_leader()
        spell = first.spell
    wait_until(lambda: first.address_of_leader(Listener.MAIN) == "second:1")
    assert first.changes[-1] is False
    background.run(second.release())
    wait_until(first.is_leader)
    assert first.spell > spell


def test_a_frozen_loop_is_not_leader_and_resumes_in_a_new_spell(cluster, elect, background):
    elector = elect("only", cluster.kubeconfig, Timings(2, 1, 0.1))
    wait_until(elector.is_leader)

    async def freeze():
        time.sleep(1.05)
        return elector.is_leader(), elector.spell

    leading, spell = background.run(freeze())
    assert not leading
    wait_until(elector.is_leader)
    assert elector.spell > spell


def test_a_renewal_whose_reply_is_lost_does_not_end_the_term(cluster, proxy, elect):
    elector = elect("only", proxy.kubeconfig, PATIENT)
    wait_until(elector.is_leader)
    [*_, lost] = proxy.lose_reply(Calls("PUT"), times=2).wait(2)
    wait_until(
        lambda: any(call.status == 200 and call.time > lost.time for call in proxy.calls(Calls("PUT")))
    )
    assert elector.changes == [True]


def test_a_deleted_lease_makes_no_second_leader(cluster, proxy, elect):
    first = elect("first", proxy.kubeconfig, PATIENT)
    wait_until(first.is_leader)
    second = elect("second", cluster.kubeconfig, PATIENT)
    wait_until(lambda: second.address_of_leader(Listener.MAIN))
    with proxy.drop(LEASE):
        cluster.delete("leases", "lease")
        holds_for(0.5, lambda: not second.is_leader())
    assert wait_until(lambda: cluster.find("leases", "lease"))["spec"]["holderIdentity"] == "first"


def test_a_start_that_cannot_work_names_the_cause(cluster, elect):
    def refusal(verbs, namespace="default"):
        token = account(cluster, verbs.replace(" ", "-"), rule(verbs))
        error = elect("x", cluster.plane.write_kubeconfig(token=token), PATIENT, namespace).running.exception(
            60
        )
        assert isinstance(error, UserError)
        return str(error)

    assert 'namespaces "gone" not found' in refusal("get create update", "gone")
    assert "cannot get resource" in refusal("create update")
    assert "forbidden" in refusal("get update")
    wait_until(elect("holder", cluster.kubeconfig, PATIENT).is_leader)
    assert "cannot update resource" in refusal("get create")


@pytest.mark.parametrize("seconds", [(10, 10, 2), (15, 2, 2), (15, 10, 0)])
def test_unsafe_timings_are_refused(seconds):
    with pytest.raises(UserError, match="lease duration above the renew deadline"):
        Timings(*seconds)
