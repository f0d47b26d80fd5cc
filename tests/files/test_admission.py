"""What files become, held against the real API server and the real controllers."""

import json

import pytest

from scheduler.cli.sources.inputs import ADMISSION_KINDS, Inputs
from scheduler.kube.connection.target import Target
from scheduler.model import quantity
from scheduler.model.admission import Admission, with_label_keys
from scheduler.model.errors import UserError
from scheduler.sandbox.api import ApiError
from tests.support.objects import HOSTNAME, container, pod, priority_class
from tests.support.waiting import wait_until
from tests.support.workloads import claim_template, limit_range, runtime_class, workload


@pytest.fixture
def admitted(tmp_path):
    def admit(objects):
        (tmp_path / "in.json").write_text(json.dumps(objects))
        inputs = Inputs([str(tmp_path / "in.json")], from_cluster=False, target=Target(), namespace=None)
        workloads = inputs.workloads()
        for each in workloads:
            inputs.admit(each, Admission(inputs.plain(*ADMISSION_KINDS)))
        return workloads

    return admit


def scheduling_view(spec):
    def amounts(quantities):
        return {name: quantity.milli(value) for name, value in (quantities or {}).items()}

    def resources(holder):
        return [amounts(holder.get("resources", {}).get(side)) for side in ("requests", "limits")]

    containers = spec["containers"] + spec.get("initContainers", [])
    return {
        "containers": [resources(each) for each in containers],
        "ports": [port.get("hostPort") for each in containers for port in each.get("ports", ())],
        "resources": resources(spec),
        "overhead": amounts(spec.get("overhead")),
        "priority": (spec.get("priority", 0), spec.get("priorityClassName")),
        "preemptionPolicy": spec.get("preemptionPolicy", "PreemptLowerPriority"),
        **{
            name: spec.get(name)
            for name in ("tolerations", "nodeSelector", "affinity", "topologySpreadConstraints")
        },
    }


TERM = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "a"}}}
KEYED = TERM | {"matchLabelKeys": ["rev", "absent"], "mismatchLabelKeys": ["tenant"]}
KATA = runtime_class(
    "kata", {"cpu": "250m"}, nodeSelector={"vm": "yes"}, tolerations=[{"key": "vm", "operator": "Exists"}]
)
ACCEPTED = {
    "requests from limits": [
        pod("a", "1", limits={"cpu": 2, "memory": "1Gi"}, initContainers=[container("i", limits={"cpu": 3})])
    ],
    "pod-level limits": [pod("a", "1", resources={"limits": {"cpu": "2", "memory": "1Gi"}})],
    "host network": [pod("a", hostNetwork=True, ports=[{"containerPort": 80}])],
    "LimitRange defaults": [
        limit_range({"default": {"cpu": "2", "memory": "1Gi"}, "defaultRequest": {"cpu": "1"}}),
        pod("a", initContainers=[container("i", limits={"cpu": 3}), container("j", memory="1Mi")]),
    ],
    "LimitRange bounds as defaults": [
        limit_range({"max": {"cpu": "2"}, "min": {"cpu": "1", "memory": "1Mi"}}),
        pod("a"),
    ],
    "LimitRange under pod-level limits": [
        limit_range({"defaultRequest": {"cpu": "1"}}),
        pod("a", resources={"limits": {"cpu": "2"}}),
    ],
    "RuntimeClass": [KATA, pod("a", runtimeClassName="kata", nodeSelector={"disk": "ssd"})],
    "named priority": [
        priority_class("calm", 7, preemptionPolicy="Never"),
        pod("a", priorityClassName="calm"),
    ],
    "default priority": [priority_class("usual", 5, globalDefault=True), pod("a")],
    "built-in priority": [pod("a", priorityClassName="system-node-critical")],
    "tolerates all": [pod("a", tolerations=[{"operator": "Exists"}])],
    "tolerates one": [pod("a", tolerations=[{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}])],
    "label keys": [
        pod(
            "a",
            labels={"rev": "1", "tenant": "t"},
            affinity={
                "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [KEYED]},
                "podAntiAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [
                        {"weight": 1, "podAffinityTerm": KEYED}
                    ]
                },
            },
            topologySpreadConstraints=[
                TERM | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["rev"]}
            ],
        )
    ],
}
REFUSED = {
    "a request above its limit": ([pod("a", 2, limits={"cpu": 1})], "above the limit"),
    **{
        title: ([pod("a", containers=[container() | {"resources": resources}])], "needs a limit of 1 too")
        for title, resources in {
            "a GPU with no limit": {"requests": {"nvidia.com/gpu": 1}},
            "a GPU below its limit": {"requests": {"nvidia.com/gpu": 1}, "limits": {"nvidia.com/gpu": 2}},
        }.items()
    },
    "a request above the default limit": (
        [limit_range({"default": {"cpu": "1"}}), pod("a", 2)],
        "above the limit",
    ),
    "below the least": ([limit_range({"min": {"cpu": "1"}}), pod("a", "500m")], "at least 1"),
    "above the most": ([limit_range({"max": {"cpu": "1"}}), pod("a", limits={"cpu": 2})], "at most 1"),
    "ratio": (
        [limit_range({"maxLimitRequestRatio": {"cpu": "2"}}), pod("a", 1, limits={"cpu": 3})],
        "2 times",
    ),
    "the pod's most": (
        [
            limit_range({"type": "Pod", "max": {"cpu": "3"}}),
            pod("a", containers=[container(name, limits={"cpu": 2}) for name in "ab"]),
        ],
        "the pod's total",
    ),
    "no such priority": ([pod("a", priorityClassName="high")], "no PriorityClass named 'high'"),
    "no such runtime": ([pod("a", runtimeClassName="kata")], "no RuntimeClass named 'kata'"),
    "selectors conflict": (
        [KATA, pod("a", runtimeClassName="kata", nodeSelector={"vm": "no"})],
        "RuntimeClass kata",
    ),
}


def dry_run(cluster, subject):
    """The pod as the server would store it, or the refusal."""
    try:
        return cluster.request("POST", cluster.path("pods"), subject, dryRun="All")
    except ApiError as error:
        return error


@pytest.mark.parametrize("objects", ACCEPTED.values(), ids=ACCEPTED)
def test_a_pod_gets_what_the_api_server_gives_it(cluster, admitted, objects):
    *around, subject = objects
    cluster.create_all(around)
    (ours,) = admitted(objects)
    expected = scheduling_view(with_label_keys(ours.spec, subject["metadata"].get("labels", {})))

    def theirs():
        stored = dry_run(cluster, subject)
        return stored if isinstance(stored, ApiError) else scheduling_view(stored["spec"])

    # Admission reads caches, which lag behind what was just created or deleted.
    wait_until(lambda: theirs() == expected, lambda: f"{theirs()} to be {expected}", timeout=20)


@pytest.mark.parametrize("objects, message", REFUSED.values(), ids=REFUSED)
def test_a_pod_that_the_api_server_refuses_is_refused(cluster, admitted, objects, message):
    *around, subject = objects
    cluster.create_all(around)
    wait_until(lambda: isinstance(dry_run(cluster, subject), ApiError), "the refusal", timeout=20)
    with pytest.raises(UserError, match=message):
        admitted(objects)


def test_workloads_give_the_pods_that_their_controllers_create(cluster, controller_manager, admitted):
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_template("")["spec"]}}}
    objects = [
        workload("Deployment", "web", replicas=2),
        workload("ReplicaSet", "one"),
        workload("ReplicationController", "old", replicas=2),
        workload(
            "StatefulSet",
            "db",
            pod("", volumes=[scratch]),
            replicas=2,
            ordinals={"start": 3},
            podManagementPolicy="Parallel",
            volumeClaimTemplates=[claim_template("data")],
        ),
        workload("Job", "few", parallelism=5, completions=2),
        workload("Job", "indexed", parallelism=2, completions=9, completionMode="Indexed"),
        workload("Job", "paused", suspend=True),
    ]
    cluster.create_all(objects)
    names = ("deployment", "replicaset", "replicationcontroller", "statefulset", "job", "ephemeral-volume")
    controller_manager(*(f"{name}-controller" for name in names))
    pods, claims = [], []
    for each in admitted(objects):
        for made in each.pods():
            made["metadata"]["uid"] = "u"
            pods.append(made)
            claims += each.claims(made)

    def outline(pod):
        metadata = pod["metadata"]
        # The other values are hashes and UIDs.
        labels = {
            key: "" if key.endswith(("hash", "uid")) else value for key, value in metadata["labels"].items()
        }
        volumes = [each.get("persistentVolumeClaim") for each in pod["spec"].get("volumes", ())]
        return json.dumps([metadata["ownerReferences"][0]["kind"], labels, volumes], sort_keys=True)

    wait_until(
        lambda: len(cluster.list("pods")) >= len(pods) and len(cluster.list("persistentvolumeclaims")) >= 4,
        "pods",
    )
    assert sorted(map(outline, pods)) == sorted(map(outline, cluster.list("pods")))
    assert sorted(each["metadata"]["name"] for each in claims) == sorted(
        each["metadata"]["name"] for each in cluster.list("persistentvolumeclaims")
    )
