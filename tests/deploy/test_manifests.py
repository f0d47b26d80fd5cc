"""The manifests and the chart against a real API server. No Loadline runs here."""

import copy
import tomllib

import pytest
import yaml

from scheduler.sandbox.api import ApiError
from scheduler.sandbox.binaries import fetch, kubernetes_version
from tests.deploy.installation import (
    MANIFESTS,
    NAMESPACE,
    PODGROUP_CRD,
    ROOT,
    by_name,
    install,
    kustomized,
    output,
)
from tests.support.objects import namespace, node, pod
from tests.support.waiting import wait_until

CHART = MANIFESTS / "chart"


@pytest.fixture
def helm(tmp_path):
    environment = {"HOME": str(tmp_path)}
    return lambda *arguments: output(fetch("kubernetes-helm==4.2.0") / "helm", *arguments, env=environment)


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


@pytest.mark.parametrize(
    ("folder", "flags"),
    [("", []), ("extender", ["--set=extender.enabled=true"])],
    ids=["defaults", "extender"],
)
def test_the_chart_renders_the_same_objects(helm, folder, flags):
    assert by_name(helm("template", "loadline", CHART, *flags)) == kustomized(folder)


def test_the_image_tag_is_the_package_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    [container] = kustomized()["Deployment/loadline"]["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(f":{version}")


def test_the_chart_installs_with_other_values_and_leaves_the_crd_when_removed(cluster, helm, tmp_path):
    values = {
        "image": {"repository": "images.example/ll", "tag": 7},
        "imagePullSecrets": [{"name": "pull"}],
        "schedulerName": "batch",
        "extraArgs": ["--log-level=debug"],
        "tolerations": [{"operator": "Exists"}],
        "podAnnotations": {"note": "a: b"},
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    where = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=tools"]
    # An earlier test may have left the CRD, which Helm would not adopt unasked.
    flags = [
        "--create-namespace",
        "--take-ownership",
        "--force-conflicts",
        f"--values={tmp_path}/values.yaml",
    ]
    helm("install", "loadline", CHART, *where, *flags)

    template = cluster.get("Deployment", "loadline", "tools")["spec"]["template"]
    [container] = template["spec"]["containers"]
    assert container["image"] == "images.example/ll:7"
    assert container["args"][-2:] == ["--scheduler-name=batch", "--log-level=debug"]
    assert template["metadata"]["annotations"] == values["podAnnotations"]
    assert all(template["spec"][key] == values[key] for key in ("tolerations", "imagePullSecrets"))
    as_loadline = ["--as=system:serviceaccount:tools:loadline", "--namespace=tools"]
    cluster.kubectl("auth", "can-i", "update", "leases/batch", *as_loadline)
    fence = cluster.get("ValidatingAdmissionPolicyBinding", "loadline-fence")["spec"]["paramRef"]
    assert (fence["namespace"], fence["name"]) == ("tools", "batch")
    assert NAMESPACE not in helm("get", "manifest", "loadline", *where)

    helm("uninstall", "loadline", *where)
    assert not cluster.find("Deployment", "loadline", "tools")
    assert not cluster.find("ValidatingWebhookConfiguration", "loadline")
    assert cluster.find("CustomResourceDefinition", "schedulingpolicies.loadline.dev")


def test_the_chart_can_leave_the_guard_out(helm):
    text = helm("template", "loadline", CHART, "--set=guard.enabled=false")
    assert "admission" not in text and "secrets" not in text and "Deployment/loadline" in by_name(text)


def test_the_chart_can_use_the_host_network_on_another_port(helm):
    with pytest.raises(AssertionError, match="the kubelet has the port 10250"):
        helm("template", "loadline", CHART, "--set=hostNetwork=true")
    objects = by_name(helm("template", "loadline", CHART, "--set=hostNetwork=true,guard.port=9443"))
    spec = objects["Deployment/loadline"]["spec"]["template"]["spec"]
    [container], [port] = spec["containers"], objects["Service/loadline-guard"]["spec"]["ports"]
    assert spec["hostNetwork"] and "--admission-listen=$(POD_IP):9443" in container["args"]
    assert {"name": port["targetPort"], "containerPort": 9443} in container["ports"]
    assert set(objects[f"Namespace/{NAMESPACE}"]["metadata"]["labels"].values()) == {"privileged"}


def test_the_chart_refuses_a_misspelt_value(helm):
    with pytest.raises(AssertionError, match="replicaCount"):
        helm("template", "loadline", CHART, "--set=replicaCount=3")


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
