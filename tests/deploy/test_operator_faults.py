"""The operator while CRDs come and go, and while the API server fails."""

import json
import logging

from tests.deploy.installation import NAMESPACE, POLICY_CRD, install, policy_condition
from tests.deploy.running_operator import running_operator
from tests.support.objects import policy
from tests.support.waiting import wait_until


def keeps_up(cluster, weight):
    cluster.apply(policy(limitRiskWeight=weight))
    wait_until(lambda: policy_condition(cluster, "Accepted"), f"a verdict on weight {weight}")


def assert_quiet(caplog):
    """Nothing but the operator's own warnings, of one line each."""
    records = [each for each in caplog.records if each.levelno >= logging.WARNING]
    assert {each.name for each in records} <= {"scheduler.controller.operator.keeper"}
    assert not any(each.exc_info for each in records)
    assert len(records) < 12


def test_it_follows_a_crd_that_comes_late_and_is_made_again(cluster, caplog):
    name = POLICY_CRD["metadata"]["name"]
    with running_operator(cluster.kubeconfig):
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
