"""The chart, with the real Helm and a real API server. No Loadline runs here."""

import shlex

import pytest
import yaml

from tests.deploy.installation import CHART, NAMESPACE, by_name, documented, kustomized, read
from tests.support.objects import REQUIRED, ZONE, namespace, policy
from tests.support.policy_cases import FULL_SPEC

USUAL_LABELS = {f"app.kubernetes.io/{each}" for each in ("name", "instance", "version", "managed-by")} | {
    "helm.sh/chart"
}
DIGEST = f"sha256:{'ab' * 32}"


def without_usual_labels(value):
    if not isinstance(value, dict):
        return value
    kept = {key: without_usual_labels(each) for key, each in value.items()}
    if labels := {key: each for key, each in kept.pop("labels", {}).items() if key not in USUAL_LABELS}:
        kept["labels"] = labels
    return kept


@pytest.mark.parametrize(
    ("folder", "flags"),
    [("", []), ("extender", ["--set=extender.enabled=true"])],
    ids=["defaults", "extender"],
)
def test_the_chart_renders_the_same_objects_with_the_usual_labels(helm, folder, flags):
    rendered = by_name(helm("template", "loadline", CHART, *flags))
    assert [name for name, each in rendered.items() if USUAL_LABELS - each["metadata"]["labels"].keys()] == []
    assert without_usual_labels(rendered) == without_usual_labels(kustomized(folder))


@pytest.mark.parametrize(
    ("values", "ending"),
    [
        ("image.tag=0", ":0"),
        (f"image.digest={DIGEST}", f"@{DIGEST}"),
        (f"image.tag=v1,image.digest={DIGEST}", f":v1@{DIGEST}"),
    ],
)
def test_the_images_name(helm, values, ending):
    pod = by_name(helm("template", "loadline", CHART, "--set", values))["Deployment/loadline"]["spec"][
        "template"
    ]
    assert pod["spec"]["containers"][0]["image"] == f"registry.example/loadline{ending}"


@pytest.mark.parametrize("helm", ["4.2.0", "3.19.0"], indirect=True)
def test_a_first_install_can_bring_its_policy(cluster, wiper, helm, tmp_path):
    def run(verb, chart, spec):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump({"policy": {"enabled": True, "spec": spec}}))
        helm(verb, "loadline", chart, where, f"--values={tmp_path}/values.yaml")
        return cluster.get("SchedulingPolicy", "loadline")

    wiper.wipe()
    where = f"--kubeconfig={cluster.kubeconfig}"
    helm("package", CHART, f"--destination={tmp_path}")
    first = run("install", next(tmp_path.glob("*.tgz")), FULL_SPEC)
    assert first["spec"] == FULL_SPEC
    second = run("upgrade", CHART, {"clusterResources": {"example.com/token": 20261226}})
    assert second["spec"] == {"clusterResources": {"example.com/token": 20261226}}
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    helm("upgrade", "loadline", CHART, where, "--reset-then-reuse-values", "--set=policy.enabled=false")
    helm("uninstall", "loadline", where)
    helm(
        "install",
        "other",
        CHART,
        where,
        f"--values={tmp_path}/values.yaml",
        "--skip-crds",
        "-n",
        "kube-public",
    )
    assert cluster.get("SchedulingPolicy", "loadline") == second


def test_a_policy_is_handed_over_as_the_guide_says_and_outlives_a_rollback(cluster, wiper, helm):
    def upgrade(weight, *flags):
        values = f"--set=policy.enabled=true,policy.spec.limitRiskWeight={weight}"
        helm("upgrade", "loadline", CHART, where, values, *flags)

    wiper.wipe()
    where = f"--kubeconfig={cluster.kubeconfig}"
    helm("install", "loadline", CHART, where)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster.kubectl("apply", "-f", "-", stdin=yaml.safe_dump(policy(limitRiskWeight=1)))
    with pytest.raises(AssertionError, match="how to hand it over"):
        upgrade(2, "--take-ownership")
    for line in documented("Helm", "sh")[-1].replace("\\\n", "").splitlines():
        cluster.kubectl(*shlex.split(line)[1:])
    upgrade(1)
    upgrade(2, "--force-conflicts")
    helm("rollback", "loadline", "1", where)
    assert cluster.get("SchedulingPolicy", "loadline")["spec"] == {"limitRiskWeight": 2}


def test_the_monitors_scrape_the_pods_as_the_job_that_the_rules_select(helm):
    values = "podMonitor.enabled=true,extender.enabled=true,"
    values += "prometheusRule.enabled=true,prometheusRule.labels.release=kps"
    objects = by_name(helm("template", "loadline", CHART, "--set", values))
    pod, monitor = objects["Deployment/loadline"]["spec"]["template"], objects["PodMonitor/loadline"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert pod["metadata"]["labels"][monitor["jobLabel"]] == "loadline"
    [endpoint] = monitor["podMetricsEndpoints"]
    assert {"name": endpoint["port"], "containerPort": 8888} in pod["spec"]["containers"][0]["ports"]
    assert endpoint["scheme"] == "https"
    rule = objects["PrometheusRule/loadline"]
    assert ([rule["spec"]], rule["metadata"]["labels"]["release"]) == (read("monitoring/alerts.yaml"), "kps")


def test_the_chart_installs_with_other_values_and_again_beside_what_it_leaves(cluster, wiper, helm, tmp_path):
    wiper.wipe()
    peers_apart = {REQUIRED: [{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"a": "b"}}}]}
    values = {
        "image": {"repository": "images.example/ll", "tag": 20261226, "pullPolicy": "Never"},
        "imagePullSecrets": [{"name": "pull"}],
        "schedulerName": "batch",
        "extraArgs": ["--log-level=debug"],
        "tolerations": [{"operator": "Exists"}],
        "podAnnotations": {"note": "a: b"},
        "podLabels": {"build": 20261226, "app.kubernetes.io/name": "other"},
        "affinity": {"podAntiAffinity": peers_apart},
        "priorityClassName": "system-cluster-critical",
        "extraEnv": [{"name": "NO_PROXY", "value": "*"}],
        "defaultToLoadline": {"enabled": True},
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    where = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=tools"]
    helm("install", "loadline", CHART, *where, "--create-namespace", f"--values={tmp_path}/values.yaml")

    template = cluster.get("Deployment", "loadline", "tools")["spec"]["template"]
    [container] = template["spec"]["containers"]
    assert container["image"] == "images.example/ll:20261226"
    assert (container["imagePullPolicy"], container["env"][2:]) == ("Never", values["extraEnv"])
    assert {"build": "20261226", "app.kubernetes.io/name": "loadline"}.items() <= template["metadata"][
        "labels"
    ].items()
    assert not cluster.find("PriorityClass", "loadline")
    [webhook] = cluster.get("MutatingWebhookConfiguration", "default-to-loadline")["webhooks"]
    assert webhook["clientConfig"]["service"]["namespace"] == "tools"
    assert container["args"][-2:] == ["--scheduler-name=batch", "--log-level=debug"]
    assert template["metadata"]["annotations"] == values["podAnnotations"]
    assert all(
        template["spec"][key] == values[key]
        for key in ("tolerations", "imagePullSecrets", "affinity", "priorityClassName")
    )
    as_loadline = ["--as=system:serviceaccount:tools:loadline", "--namespace=tools"]
    cluster.kubectl("auth", "can-i", "update", "leases/batch", *as_loadline)
    fence = cluster.get("ValidatingAdmissionPolicyBinding", "loadline-fence")["spec"]["paramRef"]
    assert (fence["namespace"], fence["name"]) == ("tools", "batch")
    assert NAMESPACE not in helm("get", "manifest", "loadline", *where)

    helm("uninstall", "loadline", *where)
    assert not cluster.find("Deployment", "loadline", "tools")
    assert not cluster.find("ValidatingWebhookConfiguration", "loadline")
    assert cluster.find("CustomResourceDefinition", "schedulingpolicies.loadline.dev")

    # In another namespace, the kept CRD belongs to another release.
    cluster.create_all([policy(limitRiskWeight=1), namespace(NAMESPACE, {"made": "first"})])
    assert "does not own the CRD" in helm("install", "loadline", CHART, where[0])
    helm("upgrade", "loadline", CHART, where[0])
    assert cluster.find("Deployment", "loadline", NAMESPACE)
    helm("uninstall", "loadline", where[0])
    assert "deletionTimestamp" not in cluster.get("Namespace", NAMESPACE)["metadata"]
    assert cluster.get("SchedulingPolicy", "loadline")["spec"] == {"limitRiskWeight": 1}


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
    assert set(objects[f"Namespace/{NAMESPACE}"]["metadata"]["labels"].values()) & {
        "privileged",
        "restricted",
    } == {"privileged"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("replicaCount=3", "replicaCount"),
        ("image.tag=1.10", "/image/tag"),
        ('policy.spec.strategy="Pack"', "set policy.enabled too"),
        ("defaultToLoadline.enabled=true,guard.enabled=false", "needs guard.enabled"),
    ],
)
def test_the_chart_refuses_a_value_that_would_not_do_what_it_says(helm, values, cause):
    with pytest.raises(AssertionError, match=cause):
        helm("template", "loadline", CHART, "--set-json", values)
