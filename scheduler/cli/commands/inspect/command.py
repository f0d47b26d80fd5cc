"""`loadline inspect`: what the kubelet will do with a pod."""

import click

from scheduler.cli import options, output
from scheduler.cli.commands.inspect import text
from scheduler.cli.commands.inspect.report import report
from scheduler.cli.sources.inputs import Inputs
from scheduler.files.documents import Source
from scheduler.files.manifests import decoded
from scheduler.files.workloads import Workload
from scheduler.kube.connection.target import Target
from scheduler.model.admission import Admission
from scheduler.model.cgroups import DEFAULT_PERIOD, Driver, KubeletSettings
from scheduler.model.errors import UserError
from scheduler.model.node import Node, NodeStatus
from scheduler.model.quantity import CPU


@click.command("inspect")
@options.pod
@options.files
@click.option(
    "--from-cluster", is_flag=True, help="With -f: use the cluster's LimitRanges, classes and nodes."
)
@click.option(
    "--node",
    metavar="NAME",
    shell_complete=options.names_of("Node"),
    help="The node to run on. Default: the pod's, or the files' only one.",
)
@click.option(
    "--node-cpus", type=click.IntRange(1), metavar="N", help="The node's cores, in place of --node."
)
@click.option(
    "--cgroup-driver",
    type=click.Choice([each.value for each in Driver]),
    default=Driver.SYSTEMD.value,
    show_default=True,
    help="The kubelet's cgroupDriver.",
)
@click.option(
    "--cpu-cfs-quota/--no-cpu-cfs-quota", default=True, help="Whether the kubelet enforces CPU limits."
)
@click.option(
    "--cpu-cfs-quota-period",
    type=click.IntRange(1000, 1_000_000),
    default=DEFAULT_PERIOD,
    show_default=True,
    metavar="MICROSECONDS",
    help="The kubelet's cpuCFSQuotaPeriod.",
)
@options.namespace
@options.cluster
@options.output_format
def command(
    pod: str | None,
    files: tuple[Source, ...],
    from_cluster: bool,
    node: str | None,
    node_cpus: int | None,
    cgroup_driver: str,
    cpu_cfs_quota: bool,
    cpu_cfs_quota_period: int,
    namespace: str | None,
    target: Target,
    output_format: str | None,
) -> None:
    """Show what the kubelet will do with a pod.

    That is its QoS class, totals, cgroup, eviction request, downward API values and worst throttling stall.
    POD is in the cluster. With -f, each pod and workload in the files is shown.
    """
    if bool(pod) == bool(files):
        raise click.UsageError("name a pod or pass -f FILE, but not both")
    if node and node_cpus:
        raise click.UsageError("pass --node or --node-cpus, but not both")
    inputs = Inputs(
        files,
        from_cluster=from_cluster or not files,
        target=target,
        namespace=namespace,
    )
    workloads = inputs.workloads([inputs.live_pod(pod)]) if pod else _admitted(inputs)
    kubelet = KubeletSettings(Driver(cgroup_driver), cpu_cfs_quota_period, cpu_cfs_quota)
    nodes = _Nodes(inputs)
    chosen = Node(status=NodeStatus(capacity={CPU: node_cpus})) if node_cpus else node and nodes.named(node)
    pods = [
        report(each.manifest._replace(name=each.part.name), each.spec, chosen or nodes.likely(each), kubelet)
        for each in workloads
    ]
    if output_format:
        output.data(
            {"pods": pods, "notCounted": [each._asdict() for each in inputs.not_counted]}, output_format
        )
        return
    for index, each in enumerate(pods):
        if index:
            output.line()
        text.show(each)
    output.not_counted(inputs.not_counted)


def _admitted(inputs: Inputs) -> list[Workload]:
    # Many parts may have one template, as the groups of a LeaderWorkerSet do.
    firsts = dict[tuple[int, int], Workload]()
    for each in inputs.workloads():
        firsts.setdefault((id(each.manifest), id(each.spec)), each)
    if not (workloads := list(firsts.values())):
        raise UserError(
            "\n  ".join(
                ["the files hold no pod, and no workload that makes pods", *map(str, inputs.not_counted)]
            )
        )
    admission = Admission(inputs.plain("LimitRange", "RuntimeClass"))
    for workload in workloads:
        # Priority changes nothing that is shown here, so its class need not be at hand.
        workload.spec = workload.spec | {"priorityClassName": ""}
        inputs.admit(workload, admission, guess_classes=True)
    return workloads


class _Nodes:
    def __init__(self, inputs: Inputs) -> None:
        self._cluster = inputs.cluster
        self._written = {each.name: each for each in inputs.of_kind("Node")}

    def named(self, name: str) -> Node:
        if name in self._written:
            return decoded(self._written[name].body, Node, self._written[name])
        if self._cluster is None:
            raise UserError(f"the files hold no node {name!r}. Add it, or pass --from-cluster")
        if (body := self._cluster.get("Node", "", name)) is None:
            raise UserError(f"the cluster has no node {name!r}")
        return decoded(body, Node, f"Node {name}")

    def likely(self, workload: Workload) -> Node | None:
        name = workload.spec.get("nodeName")
        if not name:
            return self.named(*self._written) if len(self._written) == 1 else None
        if self._cluster is None and name not in self._written:
            return None
        try:
            return self.named(name)
        except UserError as error:
            # Many who may read their own pods may not read nodes.
            output.warn(str(error))
            return None
