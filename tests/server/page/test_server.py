"""`loadline ui` as a command and as an HTTP server, with no browser."""

import asyncio
import json
import signal
from types import SimpleNamespace

import pytest
import urllib3
from click.testing import CliRunner

from scheduler.cli.main import main
from scheduler.server.page.names import short_names
from scheduler.server.page.node_map import MapChoice, node_map
from scheduler.server.page.summary import summary
from scheduler.server.page.waiting import LONGEST_LIST
from tests.support.accounts import account, edited_kubeconfig, rule
from tests.support.engine import World
from tests.support.objects import HOSTNAME, ZONE, node, pod, policy
from tests.support.waiting import wait_until
from tests.support.workloads import gang


def kubeconfig_of(cluster, name, *rules):
    return edited_kubeconfig(cluster.kubeconfig, user={"token": account(cluster, name, *rules)})


@pytest.fixture(scope="module")
def ui(module_cluster, start_ui, tmp_path_factory):
    """Under an account that can only list and watch."""
    module_cluster.create_all([node("a"), pod("first", "3"), pod("second", "3")])
    file = tmp_path_factory.mktemp("policy") / "policy.json"
    file.write_text(json.dumps(policy(clusterResources={"example.com/license": 5})))
    return start_ui(kubeconfig_of(module_cluster, "reader", rule("list watch")), f"--policy={file}")


def ask(ui, path="api/cluster", method="GET", **headers):
    headers["Authorization"] = f"Bearer {ui.secret}"
    return urllib3.request(method, ui.url + path, headers=headers, retries=False, timeout=60)


def names_on(data):
    return [each[0] for group in data["map"]["groups"] for each in group["nodes"]]


def test_it_needs_only_to_read_and_takes_a_policy_file(ui):
    data = ask(ui).json()
    assert data["live"] and names_on(data) == ["a"]
    assert [(each["name"], each["share"]) for each in data["budgets"]] == [("example.com/license", "0 of 5")]


@pytest.mark.parametrize("path", ["", "api/cluster", "main.js"])
@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost", 200),
        ("LOCALHOST:9000", 200),
        ("127.0.0.1:8889", 200),
        ("[::1]:8889", 200),
        ("example.com", 403),
        ("localhost.example.com:8889", 403),
        ("127.0.0.1.example.com", 403),
        ("localhost:1@example.com", 403),
        ("192.0.2.1:8889", 403),
        ("", 403),
    ],
)
def test_a_foreign_host_is_refused(ui, path, host, status):
    assert ask(ui, path, Host=host).status == status


def test_another_site_may_link_to_it_and_no_more(ui):
    header = {"Sec-Fetch-Site": "cross-site"}
    assert (ask(ui, "", **header).status, ask(ui, **header).status) == (200, 403)


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "", 200),
        ("GET", "api/node?name=a", 200),
        ("GET", "routes.py", 404),
        ("POST", "api/cluster", 405),
    ],
)
def test_every_reply_carries_the_content_policy(ui, method, path, status):
    reply = ask(ui, path, method)
    rules = reply.headers["Content-Security-Policy"]
    assert reply.status == status and reply.headers["X-Content-Type-Options"] == "nosniff"
    assert "default-src 'none'" in rules and "frame-ancestors 'none'" in rules and "unsafe" not in rules


def test_unchanged_data_is_not_sent_again(ui):
    assert ask(ui, **{"If-None-Match": ask(ui).headers["ETag"]}).status == 304
    assert ask(ui, **{"If-None-Match": '"other"'}).status == 200


@pytest.mark.parametrize(
    "path", ["api/node", "api/pod?name=a/b/c", "api/pod?name=gone", "api/budget", "api/node?name=%ff%00"]
)
def test_what_does_not_exist_is_null(ui, path):
    assert ask(ui, path).json() is None


def test_an_explanation_respects_a_later_nomination(ui, module_cluster):
    def outcome():
        return ask(ui, "api/pod?name=default/second").json()["outcome"]

    assert outcome() == "Fits"
    module_cluster.patch("pods", "first/status", {"status": {"nominatedNodeName": "a"}})
    wait_until(lambda: outcome() == "Waits")


@pytest.mark.parametrize(
    ("listen", "message"),
    [
        ("0.0.0.0:8889", "0.0.0.0 is not a loopback address"),
        (":8889", "0.0.0.0 is not a loopback address"),
        ("[::]:8889", ":: is not a loopback address"),
        ("example.com:8889", "example.com is not a loopback address"),
        ("127.0.0.1:0", "name a port above 0"),
    ],
)
def test_it_listens_on_loopback_only(tmp_path, listen, message):
    result = CliRunner().invoke(main, ["ui", "--listen", listen, f"--kubeconfig={tmp_path / 'none'}"])
    assert result.exit_code == 2 and message in result.stderr


def test_a_namespace_narrows_the_waiting_pods_and_gangs(ui, module_cluster, start_ui):
    def listed(server):
        data = ask(server).json()
        return [[row["pod"] for row in data[name]["rows"]] for name in ("waiting", "gangs")]

    narrowed = start_ui(module_cluster.kubeconfig, "-n", "kube-public")
    module_cluster.create_all(
        [pod("m", namespace=name, labels=gang("g", 2)) for name in ("kube-system", "kube-public")]
    )
    try:
        wait_until(lambda: len(listed(ui)[1]) == 2 and listed(narrowed)[1], "the gangs to show")
        assert listed(narrowed) == [["kube-public/m"], ["kube-public/m"]]
    finally:
        for name in ("kube-system", "kube-public"):
            module_cluster.delete("Pod", "m", name)


def test_a_missing_permission_is_named(module_cluster, start_ui):
    blind = start_ui(kubeconfig_of(module_cluster, "blind", rule("list watch", "pods")), ready=False).process
    assert blind.popen.wait(60) == 2
    assert "no permission to list nodes" in blind.log() and "Serving" not in blind.log()


def test_an_unreachable_cluster_is_named(module_cluster, start_ui):
    server = f"https://127.0.0.1:{module_cluster.plane.workspace.reserve_port()}"
    lost = start_ui(edited_kubeconfig(module_cluster.kubeconfig, cluster={"server": server}), ready=False)
    assert lost.process.popen.wait(60) == 2
    assert lost.process.log().startswith(f"Error: cannot reach the API server at {server}")


def test_it_does_without_the_kinds_that_it_may_not_list(ui, module_cluster, start_ui):
    narrow = start_ui(kubeconfig_of(module_cluster, "narrow", rule("list watch", "pods nodes")))
    data = ask(narrow).json()
    assert data["live"] and names_on(data) == ["a"]
    assert "persistentvolumes" in data["warning"] and "schedulingpolicies" in data["warning"]
    assert f"Warning: {data['warning']}" in narrow.process.log()
    assert ask(ui).json()["warning"] == ""


def test_a_taken_port_is_named_and_an_interrupt_ends_it_cleanly(module_cluster, start_ui):
    first = start_ui(module_cluster.kubeconfig)
    second = start_ui(module_cluster.kubeconfig, f"--listen=127.0.0.1:{first.port}", ready=False).process
    assert second.popen.wait(60) == 2 and f"cannot listen on 127.0.0.1:{first.port}" in second.log()
    first.process.popen.send_signal(signal.SIGINT)
    assert first.process.popen.wait(60) == 0


def test_a_large_cluster_is_summed_up_without_its_placed_pods():
    world = World(*(node(f"n{i:04}", labels={ZONE: f"z{i % 3}"}) for i in range(5000)))
    world.add(pod("placed", "1", node="n4999"), *(pod(f"p{i}") for i in range(LONGEST_LIST + 7)))
    # Walking them would now fail.
    world.cluster.pods = None
    source = SimpleNamespace(
        engine=world.engine,
        cluster=world.cluster,
        server="",
        namespace=None,
        prefix="",
        feed=SimpleNamespace(live=True, policy=SimpleNamespace(rejection=None)),
        warning="",
    )
    data = asyncio.run(summary(source, MapChoice(group=HOSTNAME, sort="load"), ""))
    [group] = data["map"]["groups"]
    assert [each[-2] for each in group["nodes"]] == ["1 of 4"] + ["0 of 4"] * 4999
    assert (data["map"]["groupings"], data["map"]["group"]) == ([ZONE], "")
    assert (len(data["waiting"]["rows"]), data["waiting"]["more"]) == (LONGEST_LIST, 7)


def test_three_nodes_can_be_grouped_by_their_three_zones_and_sort_by_number():
    world = World(*(node(f"gpu-{i}", labels={ZONE: f"z{i}"}) for i in (10, 2, 1)))
    assert [each["title"] for each in node_map(world.cluster, MapChoice(group=ZONE), None)["groups"]] == [
        "z1",
        "z2",
        "z10",
    ]
    assert names_on({"map": node_map(world.cluster, MapChoice(), None)}) == ["gpu-1", "gpu-2", "gpu-10"]


SHORT_NAMES = {
    "GKE": {
        "gke-prod-europe-west4-general-8f1c2a3b-x7k2": "…general-8f1c2a3b-x7k2",
        "gke-prod-europe-west4-gpu-0d9e8f7a-m2p9": "…gpu-0d9e8f7a-m2p9",
        "control": "control",
    },
    "EKS": {
        "ip-10-0-1-23.eu-west-1.compute.internal": "ip-10-0-1-23",
        "ip-10-0-1-4.eu-west-1.compute.internal": "ip-10-0-1-4",
    },
    "hosts that repeat": {
        "worker.rack-1.example.test": "…1.example.test",
        "worker.rack-2.example.test": "…2.example.test",
    },
    "beside another kind of name": {
        "k8s-production-eu-west-1a-worker-highmem-01": "…1a-worker-highmem-01",
        "k8s-production-eu-west-1b-worker-highmem-01": "…1b-worker-highmem-01",
        "bastion-host-production": "bastion-host-production",
    },
    "beside a distant relative": {
        "k8s-production-eu-west-1a-worker-highmem-01": "…1a-worker-highmem-01",
        "k8s-production-eu-west-1b-worker-highmem-01": "…1b-worker-highmem-01",
        "k8s-bastion-host-production": "…bastion-host-production",
    },
    "alone": {"gke-prod-europe-west4-general-8f1c2a3b-x7k2": "gke-prod-euro…-8f1c2a3b-x7k2"},
}


@pytest.mark.parametrize("names", SHORT_NAMES.values(), ids=SHORT_NAMES)
def test_a_long_name_keeps_what_tells_it_apart(names):
    assert short_names(list(names)) == list(names.values())
