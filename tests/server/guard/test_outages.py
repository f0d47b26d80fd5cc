"""The guard while Loadline is dead, frozen, cut off or half installed, and the fence around old leaders."""

import signal

import pytest

from scheduler.sandbox.api import ApiError
from tests.deploy.installation import MANIFESTS, NAMESPACE, install
from tests.faults.scenery import is_leading
from tests.server.guard.installed import ENFORCED, LIMITS, refusal, review, reviews, works
from tests.support.objects import limited, namespace, node, pod, theirs
from tests.support.proxy import POD_WATCH, Calls
from tests.support.waiting import holds_for, wait_until

QUICK = (
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=300ms",
)
PATIENT = ("--leader-elect-lease-duration=200s", "--leader-elect-renew-deadline=100s")


def test_other_schedulers_bind_whatever_becomes_of_loadline(cluster, installed):
    cluster.create_all(
        [node("n"), *(theirs(name) for name in ("before", "frozen", "cut-off", "dead", "removed"))]
    )
    assert refusal(cluster, "before", "n") is None
    leader = installed.leader()

    leader.signal(signal.SIGSTOP)
    assert refusal(cluster, "frozen", "n") is None
    leader.signal(signal.SIGCONT)

    installed.route_to()
    assert refusal(cluster, "cut-off", "n") is None
    wait_until(lambda: "does not reach the guard" in leader.log(), "a warning")
    assert not works(leader)
    installed.route_to(leader)
    wait_until(lambda: works(leader))

    leader.kill()
    assert refusal(cluster, "dead", "n") is None
    cluster.delete("Service", "loadline-guard", NAMESPACE)
    cluster.delete("Lease", "loadline", NAMESPACE)
    assert refusal(cluster, "removed", "n") is None


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_a_standby_passes_calls_on_and_answers_itself_without_a_leader(
    cluster, installed, kube_scheduler, fault
):
    cluster.create_all([LIMITS, node("n", memory="10G"), namespace("strict", ENFORCED), theirs("passed-on")])
    leader, standby = (start(*PATIENT, "--extender-bind") for start in (installed.leader, installed.start))
    installed.route_to(standby)
    assert refusal(cluster, "passed-on", "n") is None
    assert (reviews(leader, "admitted"), reviews(standby, "admitted")) == (1, 0)

    leader.signal(fault)
    cluster.create_all(limited(name, "6G", namespace="strict") for name in "ab")
    assert refusal(cluster, "a", "n", "strict") is None
    assert "limit ratio" in refusal(cluster, "b", "n", "strict")
    assert standby.metric("loadline_guard_leaderless_reviews_total") == 2

    cluster.delete("pods", "b", "strict")
    cluster.create_all([limited("modest", "1G"), limited("greedy", "5G")])
    verbs = {"filterVerb": "filter", "bindVerb": "bind", "nodeCacheCapable": True, "httpTimeout": "30s"}
    kube_scheduler({"extenders": [{"urlPrefix": standby.url, **verbs}]})
    assert cluster.wait_bound("modest") == "n"
    cluster.wait_unschedulable("greedy", containing="limit ratio")
    assert not is_leading(standby)


def test_a_standby_finds_a_leader_that_it_has_not_heard_of(cluster, installed):
    cluster.create_all([node("n"), theirs("p")])
    first = installed.leader()
    sleepy = installed.start(*PATIENT, "--leader-elect-retry-period=90s")
    installed.route_to(sleepy)
    assert refusal(cluster, "p", "n", dryRun="All") is None
    assert first.stop() == 0
    second = installed.leader()
    installed.route_to(sleepy)
    assert refusal(cluster, "p", "n") is None
    assert reviews(second, "admitted") == 1


def bind_through(replica, cluster, name):
    uid = cluster.get("pods", name)["metadata"]["uid"]
    call = {"PodName": name, "PodNamespace": "default", "PodUID": uid, "Node": "n"}
    return replica.request("POST", "/bind", json=call).json()["Error"]


def test_a_standby_waits_for_a_leader_that_is_only_slow(cluster, installed, proxy):
    cluster.create_all([node("n"), theirs("slow")])
    installed.leader("--extender-bind", server=proxy.url)
    standby = installed.start("--extender-bind")
    proxy.delay(Calls("POST", "/slow/binding$"), 5)
    assert bind_through(standby, cluster, "slow") == ""
    assert standby.metric("loadline_extender_forwarded_requests_total") == 1


def test_a_standby_that_binds_is_judged_by_the_leader(cluster, installed, proxy):
    cluster.create_all([node("n"), theirs("large", "4")])
    closed = f"--advertise-address=127.0.0.1:{cluster.plane.workspace.reserve_port()}"
    installed.leader("--extender-bind", closed, server=proxy.url)
    standby = installed.start("--extender-bind")
    with proxy.hold(Calls("POST", "/own/binding$")) as delayed:
        cluster.create(pod("own", "4"))
        delayed.wait()
        assert "Loadline has placed default/own" in bind_through(standby, cluster, "large")


def test_a_new_leader_answers_only_once_it_is_level(cluster, installed, proxy):
    cluster.create_all([LIMITS, node("n", memory="10G"), limited("a", "6G"), limited("b", "6G")])
    first, second = installed.leader("--extender-bind"), installed.start("--extender-bind", server=proxy.url)
    installed.route_to()
    with proxy.silence(POD_WATCH):
        assert bind_through(first, cluster, "a") == ""
        first.stop()
        wait_until(lambda: is_leading(second))
        assert bind_through(second, cluster, "b")


def test_a_leader_hands_over_only_once_what_it_admitted_has_landed(cluster, installed):
    cluster.create_all([node("n"), theirs("slow", "4")])
    first, second = installed.leader(), installed.start(*QUICK)
    installed.call(first, "/binding", json=review("slow", "n"))
    cluster.create(pod("own", "4"))
    cluster.wait_unschedulable("own")
    first.signal(signal.SIGTERM)
    holds_for(2, lambda: not is_leading(second))
    assert refusal(cluster, "slow", "n") is None
    assert first.wait() == 0
    wait_until(lambda: works(second))
    holds_for(0.5, lambda: not cluster.node_of("own"))


@pytest.mark.parametrize("missing", ["ClusterRoleBinding", "RoleBinding", "ValidatingWebhookConfiguration"])
def test_without_a_part_of_the_guard_loadline_says_so_once_and_takes_it_up_later(cluster, installed, missing):
    cluster.delete(missing, "loadline-guard" if "Role" in missing else "loadline", NAMESPACE)
    cluster.create_all([node("n"), pod("own"), theirs("theirs")])
    replica = installed.start()
    assert cluster.wait_bound("own") == "n"
    assert refusal(cluster, "theirs", "n") is None
    holds_for(2.5, lambda: replica.log().count("guard") and len(guard_lines(replica)) == 1)
    assert "The guard is off" in replica.log()
    install(cluster)
    wait_until(lambda: works(replica))


def guard_lines(replica):
    return [line for line in replica.log().splitlines() if "guard" in line]


def test_a_plain_run_says_that_the_guard_is_off(cluster, loadline):
    [line] = guard_lines(loadline())
    assert "The guard is off" in line


def test_a_binding_that_is_delayed_past_a_change_of_leader_is_refused(private_cluster, installed, proxy):
    cluster, own = private_cluster, Calls("POST", "/late/binding$")
    cluster.create(node("n"))
    first = installed.leader(*QUICK, server=proxy.url)
    wait_until(lambda: works(first, "fence"))
    with proxy.hold(own, cut=True) as delayed:
        cluster.create(pod("late", "4"))
        delayed.wait()
        first.kill()
        cluster.create(theirs("taken", "4", node="n"))
        installed.leader(*QUICK)
        cluster.wait_unschedulable("late")
    wait_until(lambda: all(call.status for call in proxy.calls(own)), "the binding to arrive")
    assert {call.status for call in proxy.calls(own)} == {422}
    assert cluster.node_of("late") is None


def test_the_fence_passes_all_but_a_former_term_and_survives_a_reinstall(private_cluster, installed):
    def is_refused(term):
        binding = {"metadata": {"name": "p", "annotations": term and {"loadline.dev/term": term}}}
        try:
            cluster.send(
                "POST", cluster.path("pods", "p/binding"), binding | {"target": {"name": "n"}}, dryRun="All"
            )
        except ApiError as error:
            assert "no longer leads" in str(error)
            return True
        return False

    cluster = private_cluster
    cluster.create_all([node("n"), theirs("p")])
    assert installed.leader(*QUICK).stop() == 0
    second = installed.leader(*QUICK)
    wait_until(lambda: works(second, "fence"))
    uid = cluster.get("Lease", "loadline", NAMESPACE)["metadata"]["uid"]
    terms = [f"{uid}/0", f"{uid}/1", f"{uid}/2", "other/0", f"{uid}/x", None]
    assert list(filter(is_refused, terms)) == [f"{uid}/0"]

    second.kill()
    cluster.kubectl("delete", "-f", MANIFESTS / "base/guard.yaml")
    wait_until(lambda: not is_refused(f"{uid}/0"), "the policy to go")
    cluster.delete("Lease", "loadline", NAMESPACE)
    install(cluster)
    third = installed.start(*QUICK)
    cluster.create(pod("own"))
    assert cluster.wait_bound("own") == "n"
    # An API server may go on with the Lease that it had before.
    wait_until(lambda: works(third, "fence") or "may need a restart" in third.log())
    cluster.create(pod("later"))
    assert cluster.wait_bound("later") == "n"
