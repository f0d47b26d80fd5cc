"""The shared control plane, its client and its helpers, on which the other tests rest."""

from functools import partial

import pytest

from scheduler.sandbox.api import Api, ApiError
from tests.support.admission import dry_run
from tests.support.etcd import Etcd
from tests.support.objects import namespace, node, pod, priority_class
from tests.support.waiting import wait_until
from tests.support.workloads import limit_range, named, quota, runtime_class


def test_a_wipe_removes_objects_of_any_kind_despite_finalizers(cluster, wiper):
    cluster.create_all([namespace("team"), node("n1"), priority_class("high", 10)])
    cluster.create(pod("held", namespace="team", node="n1", metadata={"finalizers": ["example.com/hold"]}))
    cluster.patch("Namespace", "default", {"metadata": {"labels": {"team": "a"}}})

    wiper.wipe()

    assert cluster.list("pods") == cluster.list("nodes") == []
    assert cluster.find("namespace", "team") is None
    assert cluster.find("PriorityClass", "high") is None
    assert cluster.find("PriorityClass", "system-node-critical")
    assert "team" not in cluster.get("namespace", "default")["metadata"]["labels"]


def test_a_wiped_limit_range_gives_later_pods_nothing(cluster, wiper):
    """Admission remembers one that it meets just after its creation, as in most of these rounds."""
    for name in (f"limited-{number}" for number in range(6)):
        bounds = limit_range({"defaultRequest": {"cpu": "1"}})
        bounds["metadata"]["namespace"] = name
        cluster.create_all([namespace(name), bounds, *(pod(each, namespace=name) for each in "abc")])
        wiper.wipe()
        cluster.create(namespace(name))
        assert cluster.create(pod("free", namespace=name))["spec"]["containers"][0]["resources"] == {}


def obstacles(closed_port):
    """Objects that make admission refuse or change a bare pod, with a word of its answer."""
    admission = partial(named, "admissionregistration.k8s.io/v1", name="deny")
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    hook = {
        "name": "deny.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{closed_port}"},
        "rules": [rule],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    check = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
    binding = {"policyName": "deny", "validationActions": ["Deny"]}
    strict = namespace("default")
    strict["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
    policy = [admission("ValidatingAdmissionPolicy", spec=check)]
    yield [*policy, admission("ValidatingAdmissionPolicyBinding", spec=binding)], "denied request"
    yield [admission("ValidatingWebhookConfiguration", webhooks=[hook])], "deny.example.com"
    yield [admission("MutatingWebhookConfiguration", webhooks=[hook])], "deny.example.com"
    yield [strict], "violates PodSecurity"
    yield [quota({"pods": 0}) | {"status": {"hard": {"pods": 0}}}], "quota: team"
    yield [priority_class("usual", 5, globalDefault=True)], "usual"


def test_admission_has_forgotten_all_that_a_wipe_removed(cluster, wiper):
    bare = partial(dry_run, cluster, pod("bare"))
    keys = set(Etcd(cluster.plane).read(b"/registry/", keys_only=True))
    for objects, word in obstacles(cluster.plane.workspace.reserve_port()):
        for each in objects:
            (cluster.apply if each["kind"] == "Namespace" else cluster.create)(each)
        wait_until(lambda word=word: word in bare(), word, timeout=20)
        wiper.wipe()
        assert word not in bare() and not bare().startswith("refused")
        assert set(Etcd(cluster.plane).read(b"/registry/", keys_only=True)) <= keys

    cluster.create(runtime_class("vm", {"cpu": "1"}))
    wiper.wipe()
    assert "not found" in dry_run(cluster, pod("boxed", runtimeClassName="vm"))


def test_the_kubelet_starts_bound_pods_and_finishes_deletions(cluster, kubelet):
    cluster.create_all([node("n1"), pod("bound"), pod("waiting")])
    cluster.bind("bound", "n1")
    wait_until(lambda: cluster.get("pod", "bound")["status"]["phase"] == "Running")
    assert cluster.condition("bound")["status"] == "True"
    assert cluster.get("pod", "waiting")["status"]["phase"] == "Pending"

    cluster.delete("pod", "bound", grace=None)
    wait_until(lambda: cluster.find("pod", "bound") is None)


def test_kube_scheduler_binds_the_pods_that_a_controller_makes(cluster, kube_scheduler, controller_manager):
    kube_scheduler()
    controller_manager("replicaset-controller")
    cluster.create_all([node("n1"), pod("huge", cpu=100, scheduler="default-scheduler")])
    cluster.apply(
        {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": "web"},
            "spec": {
                "replicas": 2,
                "selector": {"matchLabels": {"app": "web"}},
                "template": {
                    "metadata": {"labels": {"app": "web"}},
                    "spec": pod("web", scheduler="default-scheduler")["spec"],
                },
            },
        }
    )
    wait_until(lambda: len(cluster.events(reason="Scheduled")) == 2)
    assert "Insufficient cpu" in cluster.wait_unschedulable("huge")


def test_a_service_account_token_is_recognised_and_held_to_rbac(cluster):
    cluster.kubectl("create", "serviceaccount", "reader")
    reader = Api(cluster.plane.url, cluster.service_account_token("reader"), cluster.plane.ca_file)
    with pytest.raises(ApiError, match=r"403.*system:serviceaccount:default:reader"):
        reader.list("pods")
