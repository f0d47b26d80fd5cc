"""The manifests against a real API server. No Loadline runs here."""

import copy
import re
import shlex
import tomllib
from contextlib import closing

import pytest
import yaml

from scheduler.files.workloads import BUILT_IN_KINDS
from scheduler.sandbox.api import Api, ApiError
from scheduler.sandbox.binaries import kubernetes_version, program
from tests.deploy.installation import (
    MANIFESTS,
    NAMESPACE,
    PODGROUP_CRD,
    ROOT,
    by_name,
    documented,
    install,
    kustomized,
    output,
)
from tests.support.objects import namespace, node, pod
from tests.support.waiting import wait_until
from tests.support.workloads import workload


def refusal(cluster, obj):
    """Why the API server would not create the object, or None."""
    path = cluster.path(obj["kind"], namespace=obj["metadata"]["namespace"])
    try:
        cluster.request("POST", path, obj, dryRun="All")
    except ApiError as error:
        return str(error)
    return None


@pytest.mark.parametrize("folder", ["", "extender"], ids=["scheduler", "extender"])
def test_it_installs_and_its_pods_pass_the_restricted_level(cluster, folder):
    assert install(cluster, folder).stderr == ""
    template = cluster.get("Deployment", "loadline", NAMESPACE)["spec"]["template"]
    assert template["spec"]["schedulerName"] == "default-scheduler"
    replica = pod("replica", namespace=NAMESPACE) | {"spec": template["spec"]}
    assert refusal(cluster, replica) is None
    del replica["spec"]["securityContext"]
    assert "restricted" in refusal(cluster, replica)


def test_replicas_are_spread_and_protected(cluster, controller_manager, kube_scheduler, kubelet):
    cluster.create(node("large", "64", "256Gi", labels={"kubernetes.io/os": "linux"}))
    cluster.create(node("small", "2", "4Gi", labels={"kubernetes.io/os": "linux"}))
    install(cluster)
    kube_scheduler()
    controller_manager("deployment-controller", "replicaset-controller", "disruption-controller")
    wait_until(lambda: set(cluster.placements().values()) == {"large", "small"}, cluster.placements)
    wait_until(
        lambda: (
            cluster.get("PodDisruptionBudget", "loadline", NAMESPACE)["status"]["disruptionsAllowed"] == 1
        ),
        "the budget to cover both replicas",
    )


def test_the_image_tag_is_the_package_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    [container] = kustomized()["Deployment/loadline"]["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(f":{version}")


def test_the_podgroup_crd_leaves_an_existing_one_alone(cluster):
    theirs = copy.deepcopy(PODGROUP_CRD)
    theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "theirs"
    cluster.install_crd(theirs)
    install(cluster)
    result = cluster.kubectl("create", "-f", MANIFESTS / "optional/podgroup-crd.yaml", check=False)
    assert "AlreadyExists" in result.stderr
    [version] = cluster.get("CustomResourceDefinition", theirs["metadata"]["name"])["spec"]["versions"]
    assert version["schema"]["openAPIV3Schema"]["description"] == "theirs"


def test_the_examples_apply(cluster):
    install(cluster)
    cluster.install_crd(PODGROUP_CRD)
    assert cluster.kubectl("apply", "-f", MANIFESTS / "examples").stderr == ""
    assert {each["spec"]["schedulerName"] for each in cluster.list("pods")} == {"loadline"}


def test_chosen_namespaces_require_loadline(cluster):
    cluster.kubectl("apply", "-f", MANIFESTS / "optional/require-loadline.yaml")
    for name in ("chosen", NAMESPACE):
        cluster.create(namespace(name, {"loadline.dev/required": "true"}))
    escaping = pod("web", namespace="chosen", scheduler=None)
    assert "schedulerName: loadline" in wait_until(lambda: refusal(cluster, escaping), "the policy to load")
    assert "spec.nodeName" in refusal(cluster, pod("web", namespace="chosen", node="a"))
    assert refusal(cluster, pod("web", namespace="chosen")) is None
    assert refusal(cluster, pod("web", namespace="default", scheduler=None)) is None
    assert refusal(cluster, pod("web", namespace=NAMESPACE, scheduler=None)) is None


def test_a_namespace_can_default_to_loadline_with_no_webhook(start_cluster):
    if kubernetes_version() < "1.34":
        pytest.skip("MutatingAdmissionPolicy is v1beta1 from Kubernetes 1.34")
    flags = [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1",
    ]
    cluster = start_cluster(apiserver_flags=flags)
    cluster.kubectl("apply", "-f", MANIFESTS / "optional/default-to-loadline-policy.yaml")
    cluster.create(namespace("chosen", {"loadline.dev/default": "true"}))

    def scheduler_of(where, asked):
        path = cluster.path("pods", namespace=where)
        created = cluster.request("POST", path, pod("web", namespace=where, scheduler=asked), dryRun="All")
        return created["spec"]["schedulerName"]

    wait_until(lambda: scheduler_of("chosen", None) == "loadline", "the policy to load")
    assert scheduler_of("chosen", "other") == "other"
    assert scheduler_of("default", None) == "default-scheduler"


def test_the_kustomize_recipe_reaches_every_kind_of_workload(tmp_path):
    [recipe] = documented("Opting a namespace in", "yaml")
    workloads = [workload(kind, "web") for kind in BUILT_IN_KINDS.keys() - {"Pod"}] + [
        pod("web", scheduler=None)
    ]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(workloads).replace("loadline", "other"))
    (tmp_path / "kustomization.yaml").write_text(f"resources: [all.yaml]\n{recipe}")
    built = by_name(output(program("kubectl"), "kustomize", tmp_path))
    assert [name for name in built if "'schedulerName': 'loadline'" not in str(built[name])] == []
    assert len(built) == len(BUILT_IN_KINDS)


def test_after_the_first_step_of_removing_other_schedulers_pods_run(cluster):
    install(cluster)
    for name in ("require-loadline", "default-to-loadline"):
        cluster.kubectl("apply", "-f", MANIFESTS / f"optional/{name}.yaml")
    labels = {f"loadline.dev/{each}": "true" for each in ("required", "default", "enforce")}
    cluster.create_all([namespace("chosen", labels), node("a")])
    cluster.create(pod("left", namespace="chosen"))
    moved = pod("web", namespace="chosen", scheduler=None)
    wait_until(lambda: refusal(cluster, moved), "the policy to load")

    first, second = documented("Removing", "sh")
    for line in first.splitlines():
        cluster.kubectl(*shlex.split(line)[1:])
    wait_until(lambda: refusal(cluster, moved) is None, "the policy to go")
    cluster.create(moved)
    cluster.bind("web", "a", "chosen")
    assert re.findall(r"^chosen +(\w+)", cluster.kubectl(*shlex.split(second)[1:]).stdout, re.MULTILINE) == [
        "left"
    ]


def test_its_calls_get_kube_schedulers_levels(cluster):
    def level(user, method, path, body=None):
        with closing(Api(cluster.plane.url, user, cluster.plane.ca_file)) as api:
            uid = api.send(method, path, body, dryRun="All").headers["X-Kubernetes-PF-PriorityLevel-UID"]
        levels = cluster.list("PriorityLevelConfiguration")
        return next(each["metadata"]["name"] for each in levels if each["metadata"]["uid"] == uid)

    install(cluster)
    cluster.delete("ValidatingWebhookConfiguration", "loadline")
    cluster.create(pod("web"))
    token = cluster.service_account_token("loadline", NAMESPACE)
    binding = {"metadata": {"name": "web"}, "target": {"name": "a"}}
    theirs = cluster.get("FlowSchema", "kube-scheduler")["spec"]["priorityLevelConfiguration"]["name"]
    wait_until(lambda: level(token, "POST", cluster.path("pods", "web/binding"), binding) == theirs)
    lease = {"metadata": {"name": "loadline"}}
    assert level(token, "POST", cluster.path("leases", namespace=NAMESPACE), lease) == "leader-election"
