"""`inspect` against known answers, and against the API server's own QoS class."""

import json

import pytest
import yaml

from tests.support.objects import container, node, pod
from tests.support.workloads import limit_range, runtime_class, workload

MI = 2**20
FIVES = {"cpu": 5, "memory": 5}


@pytest.fixture
def inspect(cli):
    def run(objects, *flags):
        result = cli("inspect", objects if isinstance(objects, list) else [objects], "-o", "json", *flags)
        assert result.exit_code == 0, result.stderr
        (only,) = json.loads(result.stdout)["pods"]
        return only

    return run


def twins(requests=None, limits=None, overhead=None, **fields):
    """One container and one init container with the same resources."""
    main, init = (container(name, requests=requests, limits=limits, **fields) for name in ("main", "init"))
    return pod("a", containers=[main], initContainers=[init], overhead=overhead)


SOME = {"cpu": 1, "memory": 10}
TOTALS = {
    "a limit alone": (twins(None, {"cpu": 9}), {"cpu": 9000}, {"cpu": 9000}),
    "overhead alone": (twins(None, None, FIVES), {"cpu": 5000, "memory": 5}, {}),
    "requests and overhead": (twins(SOME, None, FIVES), {"cpu": 6000, "memory": 15}, {}),
    "both limits": (
        twins(SOME, {"cpu": 2, "memory": 12}, FIVES),
        {"cpu": 6000, "memory": 15},
        {"cpu": 7000, "memory": 17},
    ),
    "one limit": (twins(SOME, {"cpu": 2}, FIVES), {"cpu": 6000, "memory": 15}, {"cpu": 7000}),
    "an init container beside an earlier sidecar": (
        pod("a", 1, initContainers=[container("side", 1, restartPolicy="Always"), container("init", 3)]),
        {"cpu": 4000},
        {},
    ),
    "pod-level limits": (
        pod("a", 1, resources={"limits": {"cpu": 4, "memory": 64}}),
        {"cpu": 1000, "memory": 64},
        {"cpu": 4000, "memory": 64},
    ),
}


@pytest.mark.parametrize("subject, requests, limits", TOTALS.values(), ids=TOTALS)
def test_totals(inspect, subject, requests, limits):
    found = inspect(subject)
    assert (found["requests"], found["limits"]) == (requests, limits)


def test_a_stored_pod_is_not_defaulted_again(inspect):
    stored = twins(None, {"cpu": 9})
    stored["metadata"] |= {"uid": "u", "resourceVersion": "1"}
    assert inspect(stored)["requests"] == {}


@pytest.mark.parametrize(
    "requests, overhead, cpu, memory",
    [
        ({"cpu": 9}, None, 9000, 0),
        ({"memory": "90Mi"}, None, 0, 94371840),
        (None, FIVES, 0, 0),
        ({"cpu": 2, "memory": 1024}, FIVES, 7000, 1029),
    ],
)
def test_eviction_requests(inspect, requests, overhead, cpu, memory):
    found = inspect(twins(requests, None, overhead))["evictionRequests"]
    assert (found["cpu"], found["memory"]) == (cpu, memory)


@pytest.mark.parametrize(
    "field, amount, divisor, value",
    [
        ("limits.cpu", 9, None, 9),
        ("requests.cpu", None, None, 0),
        ("requests.cpu", 8, None, 8),
        ("requests.cpu", "100m", None, 1),
        ("requests.cpu", "100m", "0", 1),
        ("requests.cpu", "1200m", "100m", 12),
        ("requests.memory", "100Mi", None, 104857600),
        ("limits.memory", "100Mi", None, 104857600),
        ("requests.memory", "100Mi", "1Mi", 100),
        ("limits.cpu", None, None, 4),
        ("limits.memory", None, "1Mi", 8192),
    ],
)
def test_downward_api(inspect, field, amount, divisor, value):
    side, resource = field.split(".")
    env = [{"name": "X", "valueFrom": {"resourceFieldRef": {"resource": field, "divisor": divisor}}}]
    found = inspect([twins(**{side: {resource: amount}}, env=env), node("n", "4", "8Gi")])["downwardAPI"]
    assert [(each["container"], each["value"]) for each in found] == [("init", value), ("main", value)]


def test_downward_api_volumes(inspect, cli):
    def reading(name, **spec):
        files = {
            "items": [{"path": "m", "resourceFieldRef": {"containerName": name, "resource": "limits.memory"}}]
        }
        projected = {"sources": [{"downwardAPI": files}]}
        return pod(
            "a", volumes=[{"name": "v", "downwardAPI": files}, {"name": "w", "projected": projected}], **spec
        )

    def values(subject):
        return {each["name"]: each["value"] for each in inspect(subject)["downwardAPI"]}

    assert values(reading("main")) == {"v/m": None, "w/m": None}
    assert values(reading("main", resources={"limits": {"memory": 64}})) == {"v/m": 64, "w/m": 64}
    result = cli("inspect", [reading("mian")])
    assert result.exit_code == 2
    assert "there is no container 'mian'" in result.stderr


BOTH = {"cpu": "100m", "memory": "100Mi"}
CGROUPS = {
    "Guaranteed": (twins(None, BOTH), [], (102, 4, 10_000, 100_000, 100 * MI)),
    "Burstable with limits": (
        twins(BOTH, {"cpu": "200m", "memory": "200Mi"}),
        [],
        (102, 4, 20_000, 100_000, 200 * MI),
    ),
    "Burstable without": (twins(BOTH), [], (102, 4, None, None, None)),
    "an init container without": (
        pod("a", limits=BOTH, initContainers=[container("init")]),
        [],
        (102, 4, None, None, None),
    ),
    "a pod-level limit serves": (
        pod("a", 1, resources={"limits": {"cpu": 2}}),
        [],
        (1024, 39, 200_000, 100_000, None),
    ),
    "BestEffort, even with overhead": (twins(None, None, FIVES), [], (2, 1, None, None, None)),
    "overhead": (twins(None, SOME, FIVES), [], (6144, 235, 600_000, 100_000, 15)),
    "floors": (twins(None, {"cpu": "1m"}), [], (2, 1, 1000, 100_000, None)),
    "ceiling": (twins({"cpu": 300}), [], (262_144, 10_000, None, None, None)),
    "another period": (twins(None, BOTH), ["--cpu-cfs-quota-period=50000"], (102, 4, 5000, 50_000, 100 * MI)),
    "limits unenforced": (twins(None, BOTH), ["--no-cpu-cfs-quota"], (102, 4, -1, 100_000, 100 * MI)),
}


@pytest.mark.parametrize("subject, flags, expected", CGROUPS.values(), ids=CGROUPS)
def test_cgroup(inspect, subject, flags, expected):
    cgroup = inspect(subject, *flags)["cgroup"]
    fields = ("cpuShares", "cpuWeight", "cpuQuota", "cpuPeriod", "memoryLimit")
    assert tuple(cgroup[name] for name in fields) == expected


def test_huge_pages_are_summed_for_each_size(inspect):
    first = container("a", 1, requests={"hugepages-2Mi": "4Mi", "hugepages-1Gi": "1Gi"})
    found = inspect(pod("a", containers=[first, container("b", 1, requests={"hugepages-2Mi": "6Mi"})]))
    assert found["cgroup"]["hugePageLimits"] == {"hugepages-1Gi": 1024 * MI, "hugepages-2Mi": 10 * MI}


@pytest.mark.parametrize(
    "limits, driver, name",
    [
        (BOTH, "cgroupfs", "/kubepods/pod1-2"),
        ({"cpu": 1}, "cgroupfs", "/kubepods/burstable/pod1-2"),
        (None, "cgroupfs", "/kubepods/besteffort/pod1-2"),
        (BOTH, "systemd", "/kubepods.slice/kubepods-pod1_2.slice"),
        (None, "systemd", "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod1_2.slice"),
    ],
)
def test_cgroup_name(inspect, limits, driver, name):
    found = inspect(pod("a", limits=limits, metadata={"uid": "1-2"}), "--cgroup-driver", driver)
    assert found["cgroup"]["name"] == name


@pytest.mark.parametrize("limit, cores, stall", [(8, 16, 50_000), (1, 4, 75_000), (8, 4, 0), (None, 16, 0)])
def test_worst_stall(inspect, limit, cores, stall):
    subject = pod("a", limits={"cpu": limit})
    reserved = node("n", "500m", status={"capacity": {"cpu": cores}})
    assert inspect(subject, "--node-cpus", cores)["throttling"]["worstStall"] == stall
    assert inspect([subject, node("m"), reserved], "--node", "n")["throttling"]["worstStall"] == stall


def test_a_workload_is_shown_once_with_what_admission_adds(cli):
    web = workload(
        "Deployment", "web", pod("", runtimeClassName="kata", priorityClassName="high"), replicas=3
    )
    around = [limit_range({"default": {"cpu": 8}}), runtime_class("kata", {"cpu": "250m"})]
    result = cli("inspect", [web, *around], "--node-cpus", 33)
    rows = [line.split() for line in result.stdout.splitlines()]
    assert result.stdout.count("Deployment default/web") == 1
    assert ["overhead", "cpu", "250m", "none"] in rows
    assert ["total", "cpu", "8250m", "cpu", "8250m"] in rows
    assert "Burstable (container main has no memory limit)" in result.stdout
    assert "stalls for 75 ms in every 100 ms" in result.stdout
    assert result.stderr == ""


QOS = {
    "nothing": {},
    "zeros": {"cpu": 0, "limits": {"memory": 0}},
    "only a GPU": {"requests": {"example.com/gpu": 1}},
    "limits alone": {"limits": BOTH},
    "equal but spelt otherwise": {"cpu": "0.1", "memory": 100 * MI, "limits": BOTH},
    "one limit": {"limits": {"cpu": 1}},
    "a bare init container": {"limits": BOTH, "initContainers": [container("init")]},
    "pod-level limits": {"resources": {"limits": BOTH}},
    "pod-level limits over a lower request": {"cpu": "50m", "resources": {"limits": BOTH}},
    "pod-level requests over guaranteed containers": {"limits": BOTH, "resources": {"requests": BOTH}},
    "empty pod-level resources": {"limits": BOTH, "resources": {}},
}


@pytest.mark.parametrize("fields", QOS.values(), ids=QOS)
def test_a_file_and_the_live_pod_agree_with_the_api_server(cluster, cli, inspect, fields):
    cluster.create(node("n"))
    subject = pod("a", node="n", **fields)
    stored = cluster.create(subject)
    result = cli("inspect", "pod/a", "--kubeconfig", cluster.kubeconfig, "-o", "yaml")
    (live,) = yaml.safe_load(result.stdout)["pods"]
    assert live["qosClass"] == stored["status"]["qosClass"]
    subject["metadata"]["uid"] = stored["metadata"]["uid"]
    assert inspect([subject, node("n")]) == live


def test_what_is_missing_is_named(cluster, cli):
    for arguments, message in [
        (
            ["ghost", "-n", "shop", "--kubeconfig", cluster.kubeconfig],
            "no pod 'ghost' in the namespace 'shop'",
        ),
        (["ghost"], "cannot use the kubeconfig"),
        ([[node("n")]], "hold no pod"),
        ([[pod("a")], "--node", "n"], "no node 'n'"),
        ([], "name a pod or pass -f"),
    ]:
        result = cli("inspect", *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
