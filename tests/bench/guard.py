"""What the guard costs each scheduler. Loadline runs as the manifests have it, with the guard or without."""

import time
from contextlib import closing
from dataclasses import dataclass

from tests.bench.churn import key
from tests.bench.contenders import Contender, Running
from tests.bench.waits import binding_times
from tests.bench.workloads import small_pod
from tests.deploy.installation import MANIFESTS, NAMESPACE, install, shipped_flags
from tests.deploy.running_operator import server_metric
from tests.server.guard.installed import STOCK_RATE, service_address, works
from tests.support.cluster import Cluster
from tests.support.loadline import Loadline
from tests.support.objects import theirs

# A hundred bindings, and the events that it writes meanwhile.
_OWN_WRITES_A_SECOND = 115
_REVIEW_TIMES = "apiserver_admission_webhook_admission_duration_seconds"
_WEBHOOK = {"name": "guard.loadline.dev"}


@dataclass(frozen=True)
class Reviews:
    mean_ms: float
    handler_ms: float
    """The part of that mean that Loadline spends on the answer."""
    share_within_25_ms: float
    late_share_within_25_ms: float
    """In the second half, when kube-scheduler has decided every pod and no longer fills the cores."""
    pods_per_second: float
    """Loadline's own."""


def _start_loadline(plane, command, *flags, guarded):
    with closing(Cluster(plane)) as cluster:
        install(cluster)
        if guarded:
            flags += ("--admission-listen={}:{}".format(*service_address(cluster)),)
        else:
            cluster.kubectl("delete", "-f", MANIFESTS / "base/guard.yaml")
        kubeconfig = plane.write_kubeconfig(token=cluster.service_account_token("loadline", NAMESPACE))
    return Loadline(plane.workspace, kubeconfig, *shipped_flags(), *flags, command=command)


def loadline(*, guarded):
    def start(plane, command):
        replica = _start_loadline(plane, command, guarded=guarded)
        return Running(replica.process, replica)

    return Contender("loadline", start, "guarded" if guarded else "unguarded")


def kube_scheduler(*, guarded, stock):
    """It takes all the pods, and Loadline follows them either way."""

    def start(plane, command):
        idle = ("--scheduler-name=idle", "--leader-elect-resource-name=loadline")
        replica = _start_loadline(plane, command, *idle, guarded=guarded).wait_ready()
        replica.process.wait_for(lambda: works(replica) == guarded, "prove its guard")
        config = {"profiles": [{"schedulerName": "loadline"}], **(STOCK_RATE if stock else {})}
        return Running(plane.start_kube_scheduler(config))

    return Contender("kube-scheduler", start, "stock, " * stock + ("guarded" if guarded else "unguarded"))


def measure_reviews(plane, count, command):
    """kube-scheduler binds `count` pods at its stock rate, and Loadline binds its own all the while.

    The pods are all there before, since creating them as fast would by itself fill a small machine.
    """
    api = plane.api
    own = [small_pod(number) for number in range(4 * count)]
    other = [theirs(f"pod-theirs-{number}", "100m", "500Mi") for number in range(count)]
    api.create_all(own + other)
    replica = _start_loadline(plane, command, f"--kube-api-qps={_OWN_WRITES_A_SECOND}", guarded=True)
    replica.wait_ready().process.wait_for(lambda: works(replica), "prove its guard")

    def totals():
        series = [("_count", {}), ("_sum", {}), ("_bucket", {"le": "0.025"})]
        reviews = [server_metric(api, _REVIEW_TIMES + suffix, **_WEBHOOK, **more) for suffix, more in series]
        return (
            *reviews,
            replica.metric("scheduler_schedule_attempts_total", result="scheduled"),
            time.monotonic(),
        )

    def since(earlier):
        return [now - then for now, then in zip(last, earlier, strict=True)]

    first = totals()
    with binding_times(api, replica.process, map(key, other)) as landed:
        scheduler = plane.start_kube_scheduler(STOCK_RATE)
        scheduler.wait_for(lambda: len(landed) >= count // 2, "bind half of its pods")
        middle = totals()
    last = totals()
    assert replica.metric("loadline_guard_reviews_total", result="admitted") == count
    calls, review_seconds, quick, bound, seconds = since(first)
    late_calls, _, late_quick, *_ = since(middle)
    handled = [replica.metric(f"loadline_guard_review_duration_seconds_{each}") for each in ("sum", "count")]
    return Reviews(
        1000 * review_seconds / calls,
        1000 * handled[0] / handled[1],
        quick / calls,
        late_quick / max(late_calls, 1),
        bound / seconds,
    )
