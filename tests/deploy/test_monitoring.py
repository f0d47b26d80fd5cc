"""The dashboard and the alert rules, against a running Loadline and a real Prometheus."""

import json
import re
import signal

import urllib3

from scheduler.sandbox.binaries import fetch
from tests.deploy.installation import MANIFESTS, POLICY_CRD, read
from tests.support.objects import node, pod, policy
from tests.support.waiting import holds_for

DASHBOARD = json.loads((MANIFESTS / "monitoring/dashboard.json").read_text())
QUERIES = [
    target["expr"].replace("$job", "loadline").replace("$__rate_interval", "1m")
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
]
[GROUP] = read("monitoring/alerts.yaml")[0]["groups"]


def metric_names(expression):
    """The words that are left without label lists, ranges, groupings and functions."""
    bare = re.sub(r"\{.*?\}|\[.*?\]|\w+ (by|on) \(.*?\)|\w+ ?\(", " ", expression)
    return set(re.findall(r"[a-z_]\w+", bare))


def start_prometheus(workspace, target, folder):
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "rule_files": [str(MANIFESTS / "monitoring/alerts.yaml")],
        "scrape_configs": [{"job_name": "loadline", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{workspace.reserve_port()}"
    flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]
    command = [fetch("prometheus==2.34.0") / "prometheus", *flags, f"--web.listen-address={address}"]
    process = workspace.start("prometheus", command)
    process.wait_for(lambda: "ready to receive web requests" in process.log(), "start")
    return process, f"http://{address}/api/v1"


def test_every_metric_exists_and_every_query_has_an_answer(cluster, loadline, tmp_path):
    def ask(path, **fields):
        reply = urllib3.request("GET", f"{api}/{path}", fields=fields, timeout=60).json()
        assert reply["status"] == "success", (fields, reply)
        return reply["data"]

    def raised():
        return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]}

    cluster.install_crd(POLICY_CRD)
    rules = policy(
        nodePools=[{"maxLimitRatio": {"memory": 1}}],
        budgets=[{"requests": {"cpu": 2}}],
        clusterResources={"example.com/license": 1},
    )
    waiting = [pod("greedy", memory="1G", limits={"memory": "118G"}), pod("over-budget", "3")]
    raced = pod("raced", memory="9Gi", node="b")
    cluster.create_all([rules, node("a"), node("b"), raced, pod("web", "1"), *waiting])
    # No webhook is installed, so its guard is not reached.
    admission = f"--admission-listen=127.0.0.1:{cluster.plane.workspace.reserve_port()}"
    instance = loadline("--leader-elect", "--leader-elect-namespace=default", admission)
    prometheus, api = start_prometheus(cluster.plane.workspace, instance.address, tmp_path)
    try:
        cluster.wait_bound("web")
        for name in ("greedy", "over-budget"):
            cluster.wait_unschedulable(name)
        call = {"Pod": pod("asked", scheduler="default-scheduler"), "NodeNames": ["a"]}
        assert instance.request("POST", "/filter", json=call).status == 200
        expressions = [*QUERIES, *(rule["expr"] for rule in GROUP["rules"])]
        assert all(map(metric_names, expressions))
        assert (
            set().union(*map(metric_names, expressions)) - {each.name for each in instance.metrics()} == set()
        )

        for query in QUERIES:
            prometheus.wait_for(
                lambda query=query: ask("query", query=query)["result"], f"answer {query}", 60
            )
        expected = {"LoadlineNodesOvercommitted", "LoadlinePodsRefusedByPolicy", "LoadlineSharedLimitReached"}
        expected |= {"LoadlineGuardNotReached", "LoadlineNodesPastPolicy", "LoadlinePolicyRejected"}
        cluster.apply(policy(nodePools=[{"maxLimitRatio": {"memroy": 1}}]))
        prometheus.wait_for(lambda: raised() == expected, f"raise only {expected}", 60)
        assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
        instance.signal(signal.SIGSTOP)
        holds_for(4, instance.is_running)
        instance.signal(signal.SIGCONT)
        prometheus.wait_for(lambda: "LoadlineLoopStalling" in raised(), "notice the pause", 60)
        instance.kill()
        prometheus.wait_for(lambda: "LoadlineHasNoLeader" in raised(), "miss the leader", 60)
    finally:
        prometheus.kill()
