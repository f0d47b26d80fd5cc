"""Where Loadline cannot read devices, only the pods that want them wait."""

import tarfile
from pathlib import Path

import pytest
import yaml

from tests.faults.scenery import with_constant
from tests.support.accounts import account
from tests.support.devices import asking, device_class, resource_slice
from tests.support.objects import node, pod
from tests.support.proxy import Calls


def released_rules():
    with tarfile.open(Path(__file__).with_name("released-manifests.tar.gz")) as archive:
        return yaml.safe_load(archive.extractfile("manifests/base/cluster-role.yaml"))["rules"]


@pytest.mark.parametrize(("lack", "cause"), [("permission", "no permission"), ("API", "resource.k8s.io")])
def test_other_pods_are_bound_and_one_with_a_claim_says_why_it_waits(cluster, proxy, loadline, lack, cause):
    cluster.create_all([node("a"), device_class(), resource_slice("a", 1), pod("plain"), *asking("gpu")])
    if lack == "API":
        proxy.fail(Calls(path="^/apis/resource.k8s.io/"), 404)
    token = account(cluster, "released", *released_rules()) if lack == "permission" else ""
    loadline(
        kubeconfig=cluster.plane.write_kubeconfig(server=proxy.url, token=token),
        command=with_constant("scheduler.engine.engine", "_CLAIM_SECONDS", 0),
    )
    assert cluster.wait_bound("plain") == "a"
    cluster.wait_unschedulable("gpu", containing=cause)
