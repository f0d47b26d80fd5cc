"""The operator while CRDs come and go, and while the API server fails."""

import json
import logging
import time

from tests.deploy.installation import (
    NAMESPACE,
    PODGROUP_CRD,
    POLICY_CRD,
    install,
    pod_group,
    policy_condition,
)
from tests.deploy.running_operator import Gang, running_operator
from tests.support.objects import policy
from tests.support.proxy import WATCHES, WRITES, Calls
from tests.support.waiting import holds_for, wait_until


def keeps_up(cluster, weight):
    cluster.apply(policy(limitRiskWeight=weight))
    wait_until(lambda: policy_condition(cluster, "Accepted"), f"a verdict on weight {weight}")


def assert_quiet(caplog):
    """Nothing but the operator's own warnings, of one line each."""
    records = [each for each in caplog.records if each.levelno >= logging.WARNING]
    assert {each.name for each in records} <= {"scheduler.controller.operator.keeper"}
    assert not any(each.exc_info for each in records)
    assert len(records) < 12


def test_it_follows_a_crd_that_comes_late_and_is_made_again(cluster, proxy, caplog):
    name = POLICY_CRD["metadata"]["name"]
    with running_operator(proxy.kubeconfig):
        wait_until(lambda: any(call.status == 404 for call in proxy.calls(Calls(path="schedulingpolicies"))))
        cluster.install_crd(POLICY_CRD)
        keeps_up(cluster, 1)
        assert caplog.text == ""
        cluster.kubectl("delete", "crd", name)
        wait_until(lambda: caplog.records, "kopf to stop")
        cluster.install_crd(POLICY_CRD)
        keeps_up(cluster, 2)
    assert_quiet(caplog)


def test_it_outlasts_a_restart_after_which_its_old_token_is_refused(private_cluster, tmp_path, caplog):
    cluster = private_cluster
    install(cluster)
    token_file, kubeconfig = tmp_path / "token", cluster.plane.write_kubeconfig()
    token_file.write_text(cluster.service_account_token("loadline", NAMESPACE))
    config = json.loads(kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(token_file)}
    kubeconfig.write_text(json.dumps(config))
    with running_operator(kubeconfig):
        keeps_up(cluster, 1)
        # A token dies with its account, once the restart has emptied the server's cache of tokens.
        cluster.delete("ServiceAccount", "loadline", NAMESPACE)
        install(cluster)
        token_file.write_text(cluster.service_account_token("loadline", NAMESPACE))
        cluster.plane.restart_apiserver()
        keeps_up(cluster, 2)
    assert_quiet(caplog)


def test_it_outlasts_refusals_and_a_gap_in_which_a_group_was_deleted(cluster, proxy, caplog):
    def running(name):
        return cluster.get("PodGroup", name).get("status", {}).get("running")

    cluster.install_crd(PODGROUP_CRD)
    cluster.create_all([pod_group("kept", 3), pod_group("lost", 3)])
    with running_operator(proxy.kubeconfig) as source:
        proxy.fail(Calls(path="^/apis$"), 503, times=1)
        proxy.fail(WATCHES, 429, retry_after=1, times=1)
        proxy.fail(WRITES, 500, times=1)
        source.gangs = {"default/kept": Gang(waiting=3)}
        wait_until(lambda: running("kept") == 0)
        with proxy.hold(WATCHES) as held:
            proxy.cut()
            held.wait()
            cluster.delete("PodGroup", "lost")
            cluster.create(pod_group("new", 3))
            proxy.expire(WATCHES, times=1)
            held.end()
            proxy.cut()
        source.gangs = {f"default/{name}": Gang(bound=3, running=3) for name in ("kept", "lost", "new")}
        wait_until(lambda: running("kept") == running("new") == 3)
        holds_for(3.5, lambda: len(proxy.calls(Calls("PATCH", "/lost/"))) <= 1)
    assert_quiet(caplog)


def test_cancelling_waits_for_no_call(cluster, proxy):
    cluster.install_crd(POLICY_CRD)
    cluster.create(policy())
    with proxy.hold(WRITES) as held:
        with running_operator(proxy.kubeconfig):
            held.wait()
            cancelled_at = time.monotonic()
        # Far below the call's own timeout, and with room for a busy machine.
        assert time.monotonic() - cancelled_at < 10
