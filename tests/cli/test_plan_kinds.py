"""No answer is green by omission: custom kinds, autoscalers, and all that is not counted."""

import json
from collections import Counter

import pytest

from scheduler.files.custom.kinds import KINDS
from tests.support.objects import HOSTNAME, container, node, pod
from tests.support.workloads import autoscaler, claim_template, named, peers, quota, stored, workload

ROOMY = node("a", 1000, "1000Gi", pods=1000)


def template(cpu=1, **fields):
    return {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [container("main", cpu)], **fields}}


def custom(kind, **spec):
    return named(f"{KINDS[kind].group}/v1", KINDS[kind].kind, "x", spec=spec)


def roles(**replicas):
    return {
        role: {"replicas": count, "template": template(2 if role == "Worker" else 1)}
        for role, count in replicas.items()
    }


RAY = {
    "headGroupSpec": {"template": template()},
    "workerGroupSpecs": [
        {"groupName": "g", "minReplicas": 2, "maxReplicas": 5, "numOfHosts": 2, "template": template(2)},
        {"groupName": "off", "replicas": 9, "suspend": True, "template": template(2)},
    ],
}
JOBS = [
    {"name": "lead", "template": {"spec": {"template": template()}}},
    {
        "name": "work",
        "replicas": 2,
        "template": {"spec": {"parallelism": 3, "completions": 3, "template": template(2)}},
    },
]
SIZED = {"resources": {"requests": {"cpu": 1}}}
# How many pods of each size, in millicores.
PODS = {
    "Rollout": ({"replicas": 3, "template": template(), "strategy": {"canary": {}}}, {1000: 3}),
    "JobSet": ({"replicatedJobs": JOBS}, {1000: 1, 2000: 6}),
    "LeaderWorkerSet": (
        {
            "replicas": 2,
            "leaderWorkerTemplate": {"size": 3, "leaderTemplate": template(), "workerTemplate": template(2)},
        },
        {1000: 2, 2000: 4},
    ),
    "PyTorchJob": ({"pytorchReplicaSpecs": roles(Master=None, Worker=3)}, {1000: 1, 2000: 3}),
    "TFJob": ({"tfReplicaSpecs": roles(PS=2, Worker=None)}, {1000: 2, 2000: 1}),
    "MPIJob": ({"mpiReplicaSpecs": roles(Launcher=None, Worker=None)}, {1000: 1}),
    "XGBoostJob": ({"xgbReplicaSpecs": roles(Worker=2)}, {2000: 2}),
    "PaddleJob": ({"paddleReplicaSpecs": roles(Worker=2)}, {2000: 2}),
    "JAXJob": ({"jaxReplicaSpecs": roles(Worker=2)}, {2000: 2}),
    "MXJob": ({"mxReplicaSpecs": roles(Server=1, Worker=2)}, {1000: 1, 2000: 2}),
    "RayCluster": (RAY | {"enableInTreeAutoscaling": True}, {1500: 1, 2000: 4}),
    "RayJob": ({"rayClusterSpec": RAY}, {500: 1, 1000: 1, 2000: 4}),
    "VolcanoJob": (
        {"tasks": [{"replicas": 2, "template": template()}, {"template": template(2)}]},
        {1000: 2},
    ),
    "Prometheus": (SIZED | {"replicas": 2, "shards": 2, "thanos": SIZED}, {2010: 4}),
    "PrometheusAgent": (SIZED | {"mode": "DaemonSet", "replicas": 5}, {1010: 1}),
    "Alertmanager": (
        {"replicas": 3, "containers": [container("config-reloader", "5m"), container("proxy", 1)]},
        {1005: 3},
    ),
    "ThanosRuler": (SIZED, {1010: 1}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_custom_kind_makes_its_pods_in_every_command(cli, plan, kind):
    spec, sizes = PODS[kind]
    objects = [ROOMY, custom(kind, **spec)]
    planned = plan(objects, "--strict")
    assert Counter(each["workload"] for each in planned.pods.values()) == {f"{kind}/x": sum(sizes.values())}
    assert planned.data["free"]["cpu"] == 1_000_000 - sum(size * count for size, count in sizes.items())
    inspected = json.loads(cli("inspect", objects, "-o", "json").stdout)["pods"]
    assert {each["requests"]["cpu"] for each in inspected} >= sizes.keys()
    assert cli("explain", f"{kind.lower()}/x", objects).stdout.count("---") == len(sizes) - 1


WEB = workload("Deployment", "web", pod("", 1))
REFERENCE = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
SCALED = named(
    "keda.sh/v1alpha1", "ScaledObject", "s", spec={"scaleTargetRef": {"name": "web"}, "minReplicaCount": 2}
)
ELASTIC = {"pytorchReplicaSpecs": roles(Worker=3), "elasticPolicy": {"minReplicas": 2, "maxReplicas": 7}}
# How many pods: as they are, at the least and at the most.
COUNTS = {
    "no replicas": ([WEB, autoscaler("web", 10, 20)], (10, 10, 20)),
    "between the bounds": ([workload("Deployment", "web", replicas=4), autoscaler("web", 2, 5)], (4, 2, 5)),
    "above them": (
        [workload("StatefulSet", "db", replicas=9), autoscaler("db", 2, 5, "StatefulSet")],
        (5, 2, 5),
    ),
    "turned off": ([workload("Deployment", "web", replicas=0), autoscaler("web", 2, 5)], (0, 2, 5)),
    "version 1": ([WEB, autoscaler("web", None, 3) | {"apiVersion": "autoscaling/v1"}], (1, 1, 3)),
    "KEDA": ([WEB, SCALED], (2, 2, 100)),
    "a Rollout": ([custom("Rollout", template=template()), autoscaler("x", 2, 5, "Rollout")], (2, 2, 5)),
    "Ray's own": ([custom("RayCluster", **PODS["RayCluster"][0])], (5, 5, 11)),
    "Ray without it": ([custom("RayCluster", **RAY)], (5, 5, 5)),
    "an elastic job": ([custom("PyTorchJob", **ELASTIC)], (3, 2, 7)),
    "a suspended one": ([custom("PyTorchJob", **ELASTIC, runPolicy={"suspend": True})], (0, 0, 0)),
    "an ended one": (
        [
            custom("JobSet", replicatedJobs=JOBS)
            | {"status": {"conditions": [{"type": "Completed", "status": "True"}]}}
        ],
        (0, 0, 0),
    ),
    "a borrowed template": ([WEB, custom("Rollout", replicas=3, workloadRef=REFERENCE)], (4, 4, 4)),
    "whose lender stops": (
        [WEB, custom("Rollout", replicas=3, workloadRef=REFERENCE | {"scaleDown": "onsuccess"})],
        (3, 3, 3),
    ),
}


@pytest.mark.parametrize("objects, expected", COUNTS.values(), ids=COUNTS)
def test_how_many_pods_count(plan, objects, expected):
    plans = [plan([ROOMY, *objects], *flags) for flags in ([], ["--autoscale=min"], ["--autoscale=max"])]
    assert tuple(len(each.pods) for each in plans) == expected
    assert not any(each.not_counted for each in plans)


def test_a_saved_workload_gains_only_the_pods_that_it_lacks(plan):
    dump = [
        node("a", 3),
        *(stored(pod(f"db-{n}", 1, node="a"), "StatefulSet/db") for n in (0, 2)),
        stored(workload("StatefulSet", "db", pod("", 1), replicas=3)),
        stored(autoscaler("db", 1, 4, "StatefulSet")),
    ]
    assert plan(dump, "--autoscale=max").nodes == {"db-1": "a", "db-3": None}
    assert plan(dump, "--autoscale=min").data["free"]["cpu"] == 2000


def test_a_saved_workload_that_scales_itself_is_not_counted_at_its_bound(plan):
    dump = [ROOMY, stored(custom("PyTorchJob", **ELASTIC)), stored(pod("p", node="a"))]
    assert plan(dump, "--autoscale=max").not_counted == ["PyTorchJob/x"]


def owned(obj, api_version, kind, name):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}
    return stored(obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner]}})


RUNNING = {
    "Rollout": ("apps/v1", "ReplicaSet", "x-5d", {"rollouts-pod-template-hash": "5d"}),
    "JobSet": ("batch/v1", "Job", "x-work-0", {"jobset.sigs.k8s.io/jobset-name": "x"}),
    "LeaderWorkerSet": ("apps/v1", "StatefulSet", "x-7", {"leaderworkerset.sigs.k8s.io/name": "x"}),
    "PyTorchJob": ("kubeflow.org/v1", "PyTorchJob", "x", {}),
    "RayJob": ("ray.io/v1", "RayCluster", "x-raycluster-b7kq2", {}),
    "VolcanoJob": ("batch.volcano.sh/v1alpha1", "Job", "x", {}),
}


@pytest.mark.parametrize("kind", RUNNING)
def test_a_custom_kind_replaces_its_running_pods_and_no_others(cli, plan, kind):
    *owner, labels = RUNNING[kind]
    old = owned(pod("old", 1000, node="a", labels=labels), *owner)
    assert not plan([ROOMY, old], [custom(kind, **PODS[kind][0])]).waiting
    assert plan([ROOMY, old], [workload("Job", "x", pod("", 1))]).waiting == ["x-0"]
    assert "default/old is already bound" in cli("explain", f"{kind.lower()}s/x", [ROOMY, old]).stdout


def test_prometheus_takes_a_pods_fields_and_makes_claims(plan):
    spec = {
        "replicas": 3,
        "podMetadata": {"labels": {"app": "p"}},
        "affinity": peers("podAntiAffinity", "p"),
        "storage": {"volumeClaimTemplate": {"spec": claim_template("")["spec"]}},
    }
    planned = plan([node("a"), node("b"), custom("Prometheus", **spec)])
    assert planned.waiting == ["prometheus-x-2"] and "3 new claims" in planned.caveats
    spread = {"maxSkew": 1, "minDomains": 2, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    spec = {"replicas": 2, "topologySpreadConstraints": [spread | {"additionalLabelSelectors": "OnShard"}]}
    assert plan([node("a"), custom("Prometheus", shards=2, **spec)]).waiting == [
        "prometheus-x-1",
        "prometheus-x-shard-1-1",
    ]


SLIPS = {
    "a count": (
        custom("Rollout", replica=50, template=template()),
        "spec.replica: unknown field. Did you mean replicas?",
    ),
    "a quantity": (
        custom(
            "JobSet", replicatedJobs=[{"name": "a", "template": {"spec": {"template": template("1 core")}}}]
        ),
        "JobSet x: spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.requests.cpu",
    ),
    "the kind": (custom("Rollout") | {"kind": "ROLLOUT"}, "Did you mean Rollout?"),
    "no template": (custom("RayCluster", headGroupSpec={}), "spec.headGroupSpec.template: is missing"),
    "a list for a mapping": (custom("TFJob", tfReplicaSpecs=[1]), "spec.tfReplicaSpecs: expected a mapping"),
    "too many groups": (
        custom("LeaderWorkerSet", replicas=2**31 - 1, leaderWorkerTemplate={"workerTemplate": template()}),
        "limit of 150,000",
    ),
}


@pytest.mark.parametrize("obj, message", SLIPS.values(), ids=SLIPS)
def test_a_slip_in_a_custom_kind_is_named(cli, obj, message):
    result = cli("plan", [ROOMY, obj])
    assert (result.exit_code, message in result.stderr) == (2, True)


def other(kind, group="example.com", **spec):
    return named(f"{group}/v1", kind, "x", spec=spec)


EXCLUSIVE = custom("JobSet", replicatedJobs=JOBS)
EXCLUSIVE["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": HOSTNAME}
NOT_COUNTED = {
    "a pod template": other("Notebook", template=template()),
    "resources": other("Cache", server={"resources": {"limits": {"memory": "1Gi"}}}),
    "a count": other("Cluster", instances=3),
    "in a group of Kubernetes' own": other(
        "SparkApplication", "sparkoperator.k8s.io", executor={"cores": 64}
    ),
    "a count by another name": other("Elasticsearch", nodeSets=[{"count": 30}]),
    "a script": other("Workflow", "argoproj.io", templates=[{"script": {"image": "a"}}]),
    "a namesake": other("StatefulSet", "apps.kruise.io", replicas=1),
    "a release": other("HelmRelease", "helm.toolkit.fluxcd.io", chart={}),
    "a runtime's job": other("TrainJob", "trainer.kubeflow.org", runtimeRef={}),
    "new requests": other("VerticalPodAutoscaler", "autoscaling.k8s.io"),
    "a template that is elsewhere": custom("Rollout", workloadRef=REFERENCE | {"name": "gone"}),
    "a part of a known kind": EXCLUSIVE,
    "an autoscaler with no workload": autoscaler("x", 1, 2),
    "a quota on workloads": quota({"count/deployments.apps": 0}, "x"),
}
BESIDE_THE_POINT = [
    named("v1", "Secret", "s", stringData={"replicas": 1}),
    other("CustomResourceDefinition", "apiextensions.k8s.io", default={"replicas": 1}),
    other("ExternalSecret", target={"template": {"data": {}}}),
    other("Certificate", "cert-manager.io", dnsNames=["a"]),
    other("NodePool", "karpenter.sh", limits={"cpu": 1000}, template={"spec": {}}),
    other("Backup", resources={"requests": {"storage": "1Gi"}}),
    other("WorkflowTemplate", "argoproj.io", container={"image": "a"}),
    other("VerticalPodAutoscaler", "autoscaling.k8s.io", updatePolicy={"updateMode": "Off"}),
]


@pytest.mark.parametrize("obj", NOT_COUNTED.values(), ids=NOT_COUNTED)
def test_what_could_change_the_answer_is_listed(plan, obj):
    planned = plan([ROOMY, WEB, obj, *BESIDE_THE_POINT], "--strict")
    assert (planned.not_counted, planned.waiting) == ([f"{obj['kind']}/x"], [])


def test_it_stands_beside_the_verdict_of_every_command(cli):
    objects = [ROOMY, WEB, NOT_COUNTED["a count"]]
    for command in ("plan", "explain", "inspect"):
        result = cli(command, objects)
        assert (result.exit_code, "  Cluster default/x: it has replicas" in result.stdout) == (0, True)
        [listed] = json.loads(cli(command, objects, "-o", "json").stdout)["notCounted"]
        assert listed.keys() == {"kind", "namespace", "name", "why"}


def test_a_workload_with_no_requests_gets_a_remark(plan):
    assert "says little about Deployment/bare:" in plan([ROOMY, WEB, workload("Deployment", "bare")]).caveats
    assert plan([ROOMY, WEB]).caveats == ""


@pytest.mark.parametrize(
    "hooks, counts", [("test", False), ("pre-delete, post-rollback", False), ("pre-install,pre-delete", True)]
)
def test_a_helm_hook_counts_only_if_an_install_runs_it(plan, hooks, counts):
    planned = plan([ROOMY, WEB, pod("hook", 1, annotations={"helm.sh/hook": hooks})])
    assert ("hook" in planned.pods, "Left out 1 Helm hook" in planned.stderr) == (counts, not counts)


def test_a_node_that_was_written_by_hand_gets_a_kubelets_labels(plan):
    nodes = [node(name) | {"metadata": {"name": name}} for name in "ab"]
    nodes[1]["metadata"]["labels"] = {"kubernetes.io/os": "windows"}
    apart = workload("Deployment", "web", pod("", affinity=peers("podAntiAffinity", "web")), replicas=3)
    agent = workload("DaemonSet", "agent", pod("", nodeSelector={"kubernetes.io/os": "linux"}))
    planned = plan([*nodes, apart, agent])
    assert (planned.waiting, list(planned.pods)[3:]) == (["web-2"], ["agent-a"])


@pytest.mark.parametrize("text", ["", "# Source: a.yaml\n---\n", "{apiVersion: v1, kind: List, items: []}"])
def test_an_input_with_no_object_is_refused(cli, text):
    result = cli("plan", [ROOMY, WEB], "-f", "-", stdin=text)
    assert (result.exit_code, result.stderr) == (2, "Error: standard input holds no object\n")


def test_explain_takes_a_workload_as_kubectl_names_it(cli):
    pods = [stored(pod("t-a", 1, node="a"), "Job/training"), stored(pod("t-b", 9), "Job/training")]
    objects = [node("a"), WEB, *pods, pod("p", namespace="job")]
    for reference, name in {
        "deploy/web": "web-0",
        "deployments.apps/web": "web-0",
        "job/training": "t-b",
        "job/p": "p",
    }.items():
        assert json.loads(cli("explain", reference, objects, "-o", "json").stdout)["name"] == name
    assert "there is no pod of the StatefulSet 'web'" in cli("explain", "sts/web", objects).stderr
    assert "exceeded quota: team" in cli("explain", "deploy/web", [*objects, quota({"pods": 0})]).stdout
