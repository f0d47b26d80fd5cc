"""`kubectl loadline`, and completion in bash and through kubectl."""

import subprocess
import sys

import pytest

from scheduler.cli.commands.completion.command import complete_for_kubectl
from tests.support.objects import node, pod


@pytest.fixture(scope="module", autouse=True)
def names(module_cluster):
    module_cluster.create_all([node("worker"), pod("web"), pod("db"), pod("dns", namespace="kube-system")])


def test_bash_completes_a_pods_name(shell):
    script = """source <(loadline completion bash)
        COMP_WORDS=(loadline inspect w) COMP_CWORD=2
        _loadline_completion loadline; echo "${COMPREPLY[@]}" """
    assert shell(script).stdout == "web\n"


def test_kubectl_runs_the_plugin_and_completes_it(shell):
    assert shell("kubectl loadline plan --help").stdout.startswith("Usage: kubectl loadline plan")
    assert shell("kubectl __complete loadline plan --drain ''").stdout == "worker\n:4\n"


OFFERS = {
    "commands": (["ins"], ["inspect", ":4"]),
    "flags": (["plan", "--lo"], ["--lose-zone", "--lose-any", ":4"]),
    "choices": (["plan", "-o", ""], ["json", "yaml", ":4"]),
    "files": (["plan", "-f", ""], [":0"]),
    "pods": (["inspect", ""], ["db", "web", ":4"]),
    "pods of a namespace": (["inspect", "-n", "kube-system", ""], ["dns", ":4"]),
    "namespaces": (["inspect", "-n", "kube-s"], ["kube-system", ":4"]),
    "nothing without a cluster": (["inspect", "--context", "none", ""], [":4"]),
}


@pytest.mark.parametrize("words, offers", OFFERS.values(), ids=OFFERS)
def test_offers(module_cluster, monkeypatch, capsys, words, offers):
    monkeypatch.setenv("KUBECONFIG", str(module_cluster.kubeconfig))
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-loadline", *words])
    complete_for_kubectl()
    assert [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()] == offers


def test_help_loads_no_heavy_library():
    """Completion pays for the same imports at each press of Tab."""
    command = [sys.executable, "-X", "importtime", "-m", "scheduler", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in loaded
    assert not loaded & {"numpy", "aiohttp", "kopf", "kubernetes", "rich", "rattler"}
