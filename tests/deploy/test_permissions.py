"""Loadline under its service account's own token: it is granted all that it uses, and uses all of that."""

import re

from scheduler.sandbox.api import ApiError
from tests.deploy.installation import (
    MANIFESTS,
    NAMESPACE,
    PODGROUP_CRD,
    install,
    kustomized,
    pod_group,
    shipped_flags,
)
from tests.deploy.running_operator import server_metric
from tests.server.guard.installed import SECRET, service_address
from tests.support.accounts import account
from tests.support.devices import allocated, asking, claim, device_class, resource_slice
from tests.support.objects import node, pod, policy, priority_class
from tests.support.proxy import LEASE, Calls
from tests.support.waiting import wait_until
from tests.support.workloads import limit_range, workload

VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
PATH = re.compile(r"/(?:api|apis/([^/]+))/v[^/]+(?:/namespaces/[^/]+(?=/))?/([^/]+)(/[^/]+)?(/[^/]+)?")

# This API server asks for none of these. tests/server/guard/test_devices_guarded.py uses all but the last.
OF_LATER_VERSIONS = {
    ("resource.k8s.io", "devicetaintrules", "watch"),
    ("resource.k8s.io", "resourceclaims", "create"),
    ("resource.k8s.io", "resourceclaims/binding", "patch"),
}


def granted():
    return {
        (group, resource, verb)
        for role in kustomized().values()
        for rule in role.get("rules", ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def permission(call):
    """What RBAC checks for a call, or None for discovery, which is open to all."""
    if not (match := PATH.fullmatch(call.path)):
        return None
    group, resource, name, subresource = match.groups("")
    verb = VERBS.get(call.method) or ("watch" if "watch" in call.query else "get" if name else "list")
    return group, resource + subresource, verb


def volumes_that_wait_for_a_pod():
    """One claim is met by an existing volume, and one must be provisioned."""
    storage = {"accessModes": ["ReadWriteOnce"]}
    for name, provisioner in {"static": "kubernetes.io/no-provisioner", "dynamic": "disk.example"}.items():
        yield {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name},
            "provisioner": provisioner,
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        yield {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name},
            "spec": {**storage, "storageClassName": name, "resources": {"requests": {"storage": "1Gi"}}},
        }
        yield pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
    yield {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": {
            **storage,
            "storageClassName": "static",
            "capacity": {"storage": "1Gi"},
            "hostPath": {"path": "/d"},
        },
        "status": {"phase": "Available"},
    }


def test_no_call_is_forbidden_and_no_grant_is_unused(cluster, proxy, kubelet, loadline):
    def unused():
        return granted() - OF_LATER_VERSIONS - set(map(permission, proxy.calls()))

    def election_calls():
        labels = {"flow_schema": "loadline-leader-election", "priority_level": "leader-election"}
        return server_metric(cluster, "apiserver_flowcontrol_dispatched_requests_total", **labels)

    install(cluster)
    cluster.kubectl("apply", "-f", MANIFESTS / "optional/default-to-loadline.yaml")
    cluster.install_crd(PODGROUP_CRD)
    cluster.create_all([node("a", "2"), policy(), pod_group("gang", 1), priority_class("high", 100)])
    cluster.create_all([pod("low", "2"), pod("member", labels={"scheduling.x-k8s.io/pod-group": "gang"})])
    cluster.create_all(list(volumes_that_wait_for_a_pod()))
    cluster.create_all([device_class(), resource_slice("a", 1), *asking("gpu")])
    token = cluster.service_account_token("loadline", NAMESPACE)
    kubeconfig = cluster.plane.write_kubeconfig(server=proxy.url, token=token)
    before = election_calls()

    admission = "--admission-listen={}:{}".format(*service_address(cluster))
    instance = loadline(*shipped_flags(), admission, kubeconfig=kubeconfig)
    cluster.wait_bound("low")
    cluster.patch("Secret", SECRET, {"data": {"tls.key": ""}}, NAMESPACE)
    cluster.create(pod("high", "2", priorityClassName="high"))
    cluster.wait_bound("high")
    # A conflict makes it read the pod.
    with proxy.fail(Calls("POST", "/unlucky/binding$"), 409, times=1):
        cluster.create(pod("unlucky"))
        cluster.wait_bound("unlucky")
    # The guard reads a claim that has no pod, if that claim is in another's way.
    cluster.create(allocated(claim("left"), "elsewhere", "gpu-0"))
    cluster.create(claim("heir"))
    status = {"status": allocated(claim("heir"), "elsewhere", "gpu-0")["status"]}

    def is_refused():
        path, merge = cluster.path("resourceclaims", "heir/status"), "application/merge-patch+json"
        try:
            cluster.send("PATCH", path, status, content_type=merge, dryRun="All")
        except ApiError as error:
            return "collides" in str(error)
        return False

    wait_until(is_refused)
    wait_until(lambda: not unused(), lambda: f"a use of {sorted(unused())}")
    assert instance.stop() == 0

    assert [(call.method, call.path) for call in proxy.calls() if call.status in (401, 403)] == []
    answered = [call for call in proxy.calls(LEASE) if call.status]
    assert len(answered) <= election_calls() - before <= len(proxy.calls(LEASE))


def test_without_the_permissions_of_reserve_for_daemon_sets_only_that_rule_says_so(cluster, loadline):
    install(cluster)
    role = kustomized()["ClusterRole/loadline"]
    narrower = [
        each for each in role["rules"] if not {"limitranges", "runtimeclasses"} & set(each["resources"])
    ]
    assert len(narrower) == len(role["rules"]) - 2
    token = account(cluster, "narrow", *narrower)
    cluster.create_all([node("a"), limit_range({"defaultRequest": {"cpu": "1"}}), pod("first", "100m")])
    cluster.create(workload("DaemonSet", "logs", pod("")))
    instance = loadline("--watch-timeout=1s", kubeconfig=cluster.plane.write_kubeconfig(token=token))
    cluster.wait_bound("first")
    assert "permission" not in instance.log()

    cluster.create(policy(reserveForDaemonSets=True))
    wait_until(
        lambda: "no permission to list and watch limitranges and runtimeclasses" in instance.log(),
        "a warning",
    )

    lists = instance.metric("loadline_lists_total", resource="limitranges")
    cluster.patch("ClusterRole", "narrow", {"rules": role["rules"]})
    wait_until(lambda: instance.metric("loadline_lists_total", resource="limitranges") > lists, "a list")
    cluster.create(pod("large", "3500m"))
    assert "keep their remaining cpu for DaemonSet pods" in cluster.wait_unschedulable("large")
