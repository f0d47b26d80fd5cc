"""From the released manifests and chart to these, by the guide's commands, with a stored policy."""

from pathlib import Path

import pytest

from tests.deploy.installation import (
    CHART,
    MANIFESTS,
    NAMESPACE,
    POLICY_CRD,
    kustomized,
    output,
    policy_condition,
    policy_status,
    shipped_flags,
)
from tests.support.objects import policy
from tests.support.policy_cases import FULL_SPEC
from tests.support.waiting import wait_until


@pytest.fixture
def released(tmp_path):
    output("tar", "-xzf", Path(__file__).with_name("released-manifests.tar.gz"), "-C", tmp_path)
    # So that it differs from today's, even in a release that has not changed it.
    crd = tmp_path / "manifests/base/policy-crd.yaml"
    crd.write_text(crd.read_text().replace("name: Strategy", "name: Older"))
    return tmp_path / "manifests"


@pytest.mark.parametrize("way", ["kubectl", "helm"])
def test_a_stored_policy_comes_through_whole(cluster, wiper, helm, loadline, released, way):
    wiper.wipe()
    where = f"--kubeconfig={cluster.kubeconfig}"
    if way == "helm":
        helm("install", "loadline", released / "chart", where, "--set=replicas=3")
    else:
        cluster.kubectl("apply", "-k", released)
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{POLICY_CRD['metadata']['name']}")
    # The edit is a mistake, so the status alone holds what is in force.
    mistaken = policy(**FULL_SPEC | {"nodePools": [{"maxLimitRatio": {"memroy": 0.5}}]})
    cluster.create(mistaken | {"status": {"acceptedSpec": FULL_SPEC}})
    before = cluster.get("SchedulingPolicy", "loadline")

    if way == "helm":
        notes = helm("upgrade", "loadline", CHART, where, "--reset-then-reuse-values")
        assert "does not own" not in notes
        assert cluster.get("Deployment", "loadline", NAMESPACE)["spec"]["replicas"] == 3
    else:
        cluster.kubectl("apply", "-k", MANIFESTS)

    assert cluster.get("SchedulingPolicy", "loadline") == before
    for name, wanted in kustomized().items():
        assert "deletionTimestamp" not in cluster.get(*name.split("/"), NAMESPACE)["metadata"]
        if wanted["kind"] == "CustomResourceDefinition":
            assert cluster.get(*name.split("/"))["spec"]["versions"] == wanted["spec"]["versions"]
    token = cluster.service_account_token("loadline", NAMESPACE)
    loadline(*shipped_flags(), kubeconfig=cluster.plane.write_kubeconfig(token=token))
    assert wait_until(lambda: policy_condition(cluster, "InForce"))["reason"] == "LastAcceptedSpec"
    assert policy_status(cluster)["acceptedSpec"] == FULL_SPEC
    assert [each["name"] for each in policy_status(cluster)["nodePools"]] == ["general", "pool-1"]
