"""What the guard costs each scheduler. Loadline runs as the manifests have it, with the guard or without."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from tests.bench.churn import key
from tests.bench.contenders import Contender, Running
from tests.bench.latency import create_steadily
from tests.bench.verify import verify
from tests.bench.waits import bind_a_first_pod, binding_times
from tests.bench.workloads import EMPTY, small_pod
from tests.deploy.installation import MANIFESTS, NAMESPACE, install
from tests.deploy.running_operator import server_metric
from tests.server.guard.installed import STOCK_RATE, service_address, shipped_flags, theirs, works
from tests.support.cluster import Cluster
from tests.support.loadline import Loadline

OWN_PODS_PER_SECOND = 100
_REVIEW_TIMES = "apiserver_admission_webhook_admission_duration_seconds"
_WEBHOOK = {"name": "guard.loadline.dev"}


@dataclass(frozen=True)
class Reviews:
    mean_ms: float
    share_within_25_ms: float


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
    """kube-scheduler gets `count` pods at its stock rate, and Loadline as many as that takes time for."""
    api, rate = plane.api, STOCK_RATE["clientConnection"]["qps"]
    own = [small_pod(number) for number in range(count * OWN_PODS_PER_SECOND // rate)]
    other = [theirs(f"pod-theirs-{number}", "100m", "500Mi") for number in range(count)]
    replica = _start_loadline(plane, command, guarded=True)
    scheduler = plane.start_kube_scheduler(STOCK_RATE)
    bind_a_first_pod(api, replica.process)
    with binding_times(api, scheduler, [key(first := theirs("their-first", memory="1Mi"))]):
        api.create(first)

    def totals():
        series = [("_count", {}), ("_sum", {}), ("_bucket", {"le": "0.025"})]
        return [server_metric(api, _REVIEW_TIMES + suffix, **_WEBHOOK, **more) for suffix, more in series]

    before = totals()
    with binding_times(api, replica.process, map(key, own + other)), ThreadPoolExecutor(2) as pool:
        list(pool.map(create_steadily, (api, api), (own, other), (OWN_PODS_PER_SECOND, rate)))
    calls, seconds, quick = (now - then for now, then in zip(totals(), before, strict=True))
    assert replica.metric("loadline_guard_reviews_total", result="admitted") > count
    verify(api, EMPTY, len(own + other))
    return Reviews(1000 * seconds / calls, quick / calls)
