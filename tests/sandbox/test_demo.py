"""`loadline demo`: what it prints, what --keep offers, and that nothing of it survives."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from scheduler.sandbox import demo as scene
from scheduler.sandbox.binaries import program
from tests.support.engine import World
from tests.support.loadline import LOADLINE
from tests.support.waiting import wait_until

OPT_IN = '"schedulerName": "loadline"'
VISIT = [
    "kubectl create deployment web --image=web",
    "kubectl create job once --image=job --dry-run=client -o json |",
    f"sed 's/\"restartPolicy/{OPT_IN}, &/' | kubectl create -f -",
    "kubectl wait deployment/web --for=condition=Available --timeout=60s",
    "kubectl wait job/once --for=jsonpath={.status.ready}=1 --timeout=60s",
    """kubectl patch schedulingpolicy loadline --type=merge -p '{"spec":{"strategy":"Pack"}}'""",
    "kubectl wait schedulingpolicy/loadline --for=jsonpath={.status.acceptedSpec.strategy}=Pack",
    "kubectl delete job once --cascade=foreground --timeout=60s",
]


@contextmanager
def demo(*flags, **env):
    """In a session of its own, so that a signal to its process group acts as Ctrl-C in a terminal."""
    process = subprocess.Popen(
        [*LOADLINE, "demo", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | env,
        start_new_session=True,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def members(process):
    """The command lines of the live processes in its session."""
    found = []
    for other in psutil.process_iter():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getsid(other.pid) == process.pid and other.status() != psutil.STATUS_ZOMBIE:
                found.append(" ".join(other.cmdline()))
    return found


def sandbox_folder(process):
    """Waits until kube-apiserver has been started."""
    flag = wait_until(lambda: re.search(r"--token-auth-file=(\S+)", " ".join(members(process))), timeout=240)
    return Path(flag[1]).parent


def assert_nothing_is_left(process, folder):
    wait_until(lambda: not members(process), lambda: f"the end of {members(process)}")
    assert not folder.exists()


def read_until_kept(process):
    text = ""
    for line in process.stdout:
        text += line
        if "Press Ctrl-C" in line:
            return text
    raise AssertionError(text + process.stderr.read())


def row(text, name):
    [line] = [line for line in text.splitlines() if re.match(rf"{name}\b.*   ", line)]
    return re.split(r"\s{3,}", line)


@pytest.mark.parametrize("policies", [[], [scene.POLICY]], ids=["as kube-scheduler", "with the policy"])
def test_no_placement_of_the_demo_is_a_tie(policies):
    world = World(*policies, *map(scene._node_manifest, scene.NODES))
    for each in scene.PODS:
        manifest = scene._pod_manifest(each, "loadline")
        manifest["metadata"]["namespace"] = "default"
        evaluation = world.evaluate(manifest)
        totals = evaluation.totals()[evaluation.feasible].tolist() if evaluation.fits else []
        assert len(set(totals)) == len(totals), each.name
        world.run()


def test_the_demo_shows_placements_and_the_benefit_of_the_policy(tmp_path):
    users_kubeconfig = tmp_path / "config"
    users_kubeconfig.write_text("not: [a kubeconfig")
    with demo(KUBECONFIG=str(users_kubeconfig)) as process:
        folder = sandbox_folder(process)
        text, errors = process.communicate(timeout=240)
        assert process.returncode == 0, errors
        assert_nothing_is_left(process, folder)

    assert "disk=ssd" in row(text, "nginx")[1]
    assert row(text, "nginx")[-2:] == ["web-1", "web-1"]
    assert [row(text, f"encoder-{n}")[-1] for n in (1, 2, 3)] == ["lab-1", "lab-1", "(waits)"]
    assert "encoder-3 waits: 0/4 nodes are available: 4 Insufficient example.com/fpga." in text
    assert row(text, "analytics")[-2:] == ["compute-1", "memory-1"]
    assert row(text, "compute-1")[-2:] == ["166G (259%)", "48G (75%)"]
    assert [row(text, node)[-1] for node in ("web-1", "lab-1", "memory-1")] == [
        "1G (6%)",
        "28G (88%)",
        "118G (92%)",
    ]
    assert text.strip() in (Path(__file__).parents[2] / "README.md").read_text()
    assert users_kubeconfig.read_text() == "not: [a kubeconfig"


def test_the_printed_commands_get_a_pod_bound_and_ctrl_c_ends_it_all(tmp_path):
    with demo("--keep") as process:
        folder = sandbox_folder(process)
        commands = re.findall(r"^  (.+)$", read_until_kept(process), re.MULTILINE)
        commands.append("kubectl wait pod/hello --for=condition=Ready --timeout=60s")
        commands += VISIT
        commands.append("kubectl get pod hello -o 'jsonpath=bound to {.spec.nodeName}'")
        shell = subprocess.run(
            ["sh", "-ec", "\n".join(commands)],
            capture_output=True,
            text=True,
            env=os.environ | {"HOME": str(tmp_path)},
        )
        assert re.search(r"bound to \w+-1$", shell.stdout), shell.stderr

        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
        assert_nothing_is_left(process, folder)


def test_sigkill_leaves_nothing_of_a_kept_demo():
    with demo("--keep") as process:
        folder = sandbox_folder(process)
        read_until_kept(process)
        assert any("scheduler run" in command for command in members(process))
        process.kill()
        assert_nothing_is_left(process, folder)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_during_start_up_leaves_nothing(number):
    with demo() as process:
        folder = sandbox_folder(process)
        os.killpg(process.pid, number)
        assert_nothing_is_left(process, folder)
        assert "Traceback" not in process.stderr.read()


def test_a_server_that_fails_is_named_with_its_log_and_leaves_nothing(tmp_path):
    (tmp_path / "etcd").symlink_to(program("etcd"))
    (tmp_path / "kube-apiserver").write_text('#!/bin/sh\necho "out of luck: $*"\nexit 3\n')
    (tmp_path / "kube-apiserver").chmod(0o755)
    with demo(KUBEBUILDER_ASSETS=str(tmp_path)) as process:
        _, errors = process.communicate(timeout=120)
        assert process.returncode == 2
        assert "kube-apiserver exited with status 3" in errors
        assert_nothing_is_left(process, Path(re.search(r"--token-auth-file=(\S+)", errors)[1]).parent)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"KUBEBUILDER_ASSETS": "{folder}"}, "holds no executable etcd"),
        ({"LOADLINE_KUBERNETES_VERSION": "1.20"}, "choose one of 1.34.3, 1.33.4, 1.32.3"),
        ({"XDG_CACHE_HOME": "{folder}/file"}, "cannot fetch kubernetes-server"),
    ],
)
def test_a_bad_setting_gets_one_message(tmp_path, env, message):
    (tmp_path / "file").touch()
    env = {"KUBEBUILDER_ASSETS": ""} | {name: value.format(folder=tmp_path) for name, value in env.items()}
    with demo(**env) as process:
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 2
    assert message in errors
    assert "Traceback" not in errors
