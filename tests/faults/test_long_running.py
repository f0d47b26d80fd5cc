"""What a scheduler meets only after a while: a new token, and pods that wait for long."""

import itertools
import time

import psutil

from tests.deploy.installation import POLICY_CRD, policy_condition
from tests.faults.scenery import add_nodes, assert_sound, election, is_leading, unit
from tests.support.accounts import account, edited_kubeconfig, rule
from tests.support.objects import pod, policy
from tests.support.proxy import LEASE, WATCHES, Calls
from tests.support.waiting import wait_until

REPORTS = Calls("POST|PATCH", "/namespaces/")


def test_the_token_file_rotates(cluster, proxy, run, tmp_path):
    add_nodes(cluster, 1)
    cluster.install_crd(POLICY_CRD)
    cluster.create(policy())
    old, new = account(cluster, "old", rule("*")), account(cluster, "new", rule("*"))
    file = tmp_path / "token"
    file.write_text(old)
    replica = run(
        *election(60, 40), kubeconfig=edited_kubeconfig(proxy.kubeconfig, user={"tokenFile": str(file)})
    )
    wait_until(lambda: policy_condition(cluster, "Accepted"))

    # As the kubelet does it. The old token stops working at once, which is harsher than life.
    (tmp_path / "next").write_text(new)
    (tmp_path / "next").replace(file)
    proxy.fail(Calls(token=old), 401)
    proxy.cut(WATCHES)

    cluster.create(unit("after"))
    cluster.wait_bound("after")
    cluster.patch("SchedulingPolicy", "loadline", {"spec": {"strategy": "Pack"}})
    wait_until(lambda: policy_condition(cluster, "Accepted"), "the operator to write the new status")
    wait_until(lambda: any((call.token, call.status) == (new, 200) for call in proxy.calls(LEASE)))
    assert is_leading(replica)
    assert_sound(cluster, replica)


def test_a_thousand_pods_wait_quietly_amid_heartbeats(cluster, proxy, run):
    nodes = 20
    add_nodes(cluster, nodes)
    cluster.create_all(pod(f"large-{number}", cpu=f"{2000 + number}m") for number in range(1000))
    replica = run()
    process, seconds = psutil.Process(replica.pid), itertools.count(1)

    def heartbeats():
        """Returns what Loadline did meanwhile: writes, attempts and CPU seconds."""

        def totals():
            attempts = replica.metric("scheduler_schedule_attempts_total")
            return len(proxy.calls(REPORTS)), attempts, sum(process.cpu_times()[:2])

        before = totals()
        for number in range(5 * nodes):
            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(next(seconds)))
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": moment}
            cluster.patch("nodes", f"n-{number % nodes}/status", {"status": {"conditions": [ready]}})
            time.sleep(0.01)
        return [now - then for now, then in zip(totals(), before, strict=True)]

    wait_until(lambda: len(proxy.calls(REPORTS)) >= 2 * 1000, timeout=180, interval=0.5)
    wait_until(lambda: all(call.status for call in proxy.calls(REPORTS)), interval=0.5)
    writes, attempts, cpu = heartbeats()
    assert (writes, attempts) == (0, 0)
    # CPU time, so a busy machine does not change it. Trying the pods at each beat would take seconds.
    assert cpu < 0.5
    # One condition and one event each.
    assert len(proxy.calls(REPORTS)) == 2 * 1000

    cluster.create(unit("small"))
    cluster.wait_bound("small")
    assert replica.metric("scheduler_schedule_attempts_total", result="unschedulable") == 1000
    assert_sound(cluster, replica)
