"""The guides to the command line: their commands run, and their fields and limits are the real ones."""

import json
import re
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
import urllib3
import yaml

from scheduler.analysis.plan.growth.packing import MAX_ADDED_NODES
from scheduler.cli.commands.plan.asking import MAX_NODE_TYPES, MAX_PRICE_RATIO
from scheduler.files.documents import MAX_BYTES
from scheduler.files.parts import MAX_PODS
from scheduler.files.yaml_values import MAX_ALIASED_VALUES, MAX_DEPTH
from tests.support.loadline import LOADLINE
from tests.support.objects import pod
from tests.support.waiting import wait_until

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / name).read_text() for name in ("plan.md", "cli.md", "devices.md"))
FILES = dict(re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", PAGE))
LINES = [
    line.partition("#")[0].strip()
    for block in re.findall(r"(?s)```sh\n(.*?)```", PAGE)
    for line in block.splitlines()
]
EXAMPLE = r"(?s)```console\n\$ loadline (.*?)\n(.*?)```"
EXAMPLES = re.findall(EXAMPLE, PAGE)
# These map resources or rules to amounts.
NOT_FIELDS = {"requests", "limits", "evictionRequests", "scores", "resources", "total", "free"}


@pytest.fixture(scope="module")
def guides_cluster(module_cluster):
    module_cluster.create_all([*yaml.safe_load_all(FILES["nodes.yaml"])])
    module_cluster.create_all(
        [
            pod("report", "3500m", scheduler=None),
            pod("db", 1, "1Gi", limits={"memory": "20Gi"}, node="node-1"),
        ]
    )
    return module_cluster


@pytest.fixture(autouse=True)
def folder(cli, guides_cluster, tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(guides_cluster.kubeconfig))


@pytest.mark.parametrize("line", LINES)
def test_a_command_answers(cli, shell, line):
    if line.startswith("loadline "):
        result = cli(*shlex.split(line)[1:])
        status = result.exit_code
    else:
        result = shell(line)
        status = result.returncode
    assert status in (0, 1) and "Traceback" not in result.stderr, result.stderr
    assert result.stdout or (line.startswith("source ") and status == 0)


def test_the_page_is_served():
    assert "```sh\nloadline ui\n```" in (DOCS / "page.md").read_text()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with subprocess.Popen(
        [*LOADLINE, "ui", "--no-browser", "--listen", address], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert address in process.stdout.readline()
            wait_until(lambda: urllib3.request("GET", f"http://{address}/").status == 200, "the page")
        finally:
            process.kill()


@pytest.mark.parametrize("arguments, shown", EXAMPLES, ids=[each for each, _ in EXAMPLES])
def test_an_example_prints_what_is_shown(cli, arguments, shown):
    assert cli(*arguments.split()).stdout == shown


def test_the_readmes_plan_needs_no_cluster(cli, monkeypatch):
    monkeypatch.chdir(DOCS.parent)
    monkeypatch.setenv("KUBECONFIG", "none")
    [(arguments, shown)] = re.findall(EXAMPLE, (DOCS.parent / "README.md").read_text())
    assert cli(*arguments.split()).stdout == shown


def fields_of(value):
    if isinstance(value, list):
        return {name for each in value for name in fields_of(each)}
    if isinstance(value, dict):
        return set(value).union(*(fields_of(value[name]) for name in value.keys() - NOT_FIELDS))
    return set()


@pytest.mark.parametrize(
    "line",
    [
        "explain report",
        "plan --from-cluster -f app.yaml --add-nodes-like node-1 --rollout --lose-any node",
        "nodes --policy policy.yaml",
        "inspect db",
    ],
)
def test_every_json_field_is_described(cli, line):
    fields = fields_of(json.loads(cli(*line.split(), "-o", "json").stdout))
    assert fields and [name for name in sorted(fields) if f"`{name}`" not in PAGE] == []


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"(?m)^\| .* \| ([\d,]+)\b.*\|$", PAGE.partition("| Limit |")[2])
    real = [
        MAX_BYTES >> 20,
        MAX_DEPTH,
        MAX_ALIASED_VALUES,
        MAX_PODS,
        MAX_ADDED_NODES,
        MAX_NODE_TYPES,
        MAX_PRICE_RATIO,
    ]
    assert stated == [f"{limit:,}" for limit in real]
