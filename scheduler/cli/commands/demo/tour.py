"""Runs the demo and tells its story. Importing this needs the `sandbox` extra."""

import shlex
import signal
from collections.abc import Mapping
from contextlib import suppress

from scheduler.cli import output
from scheduler.model import quantity
from scheduler.sandbox import demo
from scheduler.sandbox.binaries import program
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.kubelet import Kubelet
from scheduler.sandbox.workspace import Process

Results = Mapping[str, demo.Result]


def give_tour(*, keep: bool) -> None:
    output.note("Starting etcd and kube-apiserver on 127.0.0.1 ...")
    with ControlPlane() as plane, Kubelet(plane.api):
        demo.furnish(plane.api)
        output.note("Giving the same pods to kube-scheduler, then to Loadline ...")
        theirs = demo.place_with_kube_scheduler(plane)
        loadline = demo.start_loadline(plane)
        ours = demo.place_with_loadline(plane.api, loadline)
        _show_pods(theirs, ours)
        _show_nodes(theirs, ours)
        if keep:
            demo.start_the_rest(plane)
            _stay_up(plane, loadline)


def _show_pods(theirs: Results, ours: Results) -> None:
    output.line()
    output.table(
        ["POD", "REQUESTS", "MEMORY LIMIT", "KUBE-SCHEDULER", "LOADLINE"],
        (
            [
                pod.name,
                _pairs(pod.requests) + (f", on {_pairs(pod.node_selector)}" if pod.node_selector else ""),
                pod.memory_limit,
                *(results[pod.name].node or "(waits)" for results in (theirs, ours)),
            ]
            for pod in demo.PODS
        ),
    )
    for name, result in ours.items():
        if not result.node:
            output.line()
            output.line(f"{name} waits: {result.message}", colour="yellow")


def _show_nodes(theirs: Results, ours: Results) -> None:
    output.line()
    output.line("Memory limits against allocatable. Past 100%, a pod within its limit can get others killed.")
    output.line("Loadline runs with the policy `maxLimitRatio: {memory: 1}`.")
    output.line()
    output.table(
        ["NODE", "ALLOCATABLE", "KUBE-SCHEDULER", "LOADLINE"],
        (
            [
                node.name + (f" ({_pairs(node.labels)})" if node.labels else ""),
                _pairs(node.allocatable),
                _limits(node, theirs),
                _limits(node, ours),
            ]
            for node in demo.NODES
        ),
    )


def _pairs(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def _limits(node: demo.Node, results: Results) -> str:
    placed = (pod for pod in demo.PODS if results[pod.name].node == node.name)
    total = sum(quantity.amount(quantity.MEMORY, pod.memory_limit) for pod in placed)
    allocatable = quantity.amount(quantity.MEMORY, node.allocatable[quantity.MEMORY])
    return f"{quantity.to_quantity(quantity.MEMORY, total)} ({total / allocatable:.0%})"


def _stay_up(plane: ControlPlane, loadline: Process) -> None:
    # From here on, being told to stop is how the demo ends well.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        output.line()
        output.line(
            "The sandbox is up, with Loadline, kube-scheduler and the controllers. In another terminal:"
        )
        output.line()
        output.line(f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
        output.line(f"  export PATH={shlex.quote(str(program('kubectl').parent))}:$PATH")
        output.line(
            """  kubectl run hello --image=nginx --overrides='{"spec":{"schedulerName":"loadline"}}'"""
        )
        output.line("  kubectl get pods -o wide")
        output.line()
        output.line("`kubectl edit schedulingpolicy loadline` changes the policy.")
        output.line()
        output.line("Press Ctrl-C to stop it and remove it.")
        raise loadline.failure(f"exited with status {loadline.popen.wait()}")
