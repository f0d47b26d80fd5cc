"""Fixtures for tests that need a real control plane. docs/development.md lists them."""

import gc
import os
from contextlib import ExitStack, closing

import pytest

from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.kubelet import Kubelet
from scheduler.sandbox.workspace import Workspace
from tests.support.cluster import Cluster
from tests.support.forking import Forker
from tests.support.loadline import Loadline
from tests.support.order import longest_first
from tests.support.wipe import Wiper

# The suite is short of CPU and not of memory, so it and its servers collect garbage less often.
gc.set_threshold(50_000, 20, 100)
os.environ.setdefault("GOGC", "300")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items[:] = longest_first(items)


@pytest.fixture(scope="session")
def control_plane():
    """One for each xdist worker. A test that kills or reconfigures it takes `private_cluster` instead."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="session")
def wiper(control_plane):
    return Wiper(control_plane)


@pytest.fixture(scope="module")
def module_cluster(control_plane, wiper):
    """Empty, without CRDs, when the module starts."""
    wiper.wipe()
    with closing(Cluster(control_plane)) as cluster:
        yield cluster


@pytest.fixture
def cluster(module_cluster, wiper):
    """Empty when the test starts. CRDs last for the module, since a new one stalls writes for 2 s."""
    wiper.wipe(keep_crds=True)
    return module_cluster


@pytest.fixture
def start_cluster():
    """Starts control planes of the test's own, with `ControlPlane`'s arguments."""
    with ExitStack() as stack:

        def start(**options):
            plane = stack.enter_context(ControlPlane(**options))
            return stack.enter_context(closing(Cluster(plane)))

        yield start


@pytest.fixture
def etcd_reports_progress(monkeypatch):
    """Name it before `private_cluster`. A newer etcd reports on request, and this one only by the clock."""
    monkeypatch.setenv("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "100ms")


@pytest.fixture
def private_cluster(start_cluster):
    return start_cluster()


@pytest.fixture
def cluster_under_test(request):
    """The cluster that the fixtures below act on: `private_cluster` if the test has one, else the shared."""
    for name in ("private_cluster", "cluster", "module_cluster"):
        if name in request.fixturenames:
            return request.getfixturevalue(name)
    return None


@pytest.fixture
def kubelet(cluster_under_test):
    with Kubelet(cluster_under_test):
        yield


@pytest.fixture
def kube_scheduler(cluster_under_test):
    """`ControlPlane.start_kube_scheduler`, for the length of the test."""

    def start(config=None, *, flags=(), **others):
        # When it evicts in the background, it now and then forgets the preemptor for five minutes.
        flags = ["--feature-gates=SchedulerAsyncPreemption=false", *flags]
        return cluster_under_test.plane.start_kube_scheduler(config, flags=flags, **others)

    yield from _stopped_afterwards(start)


@pytest.fixture
def controller_manager(cluster_under_test):
    """`ControlPlane.start_controller_manager`, for the length of the test."""
    yield from _stopped_afterwards(cluster_under_test.plane.start_controller_manager)


def _stopped_afterwards(starter):
    with ExitStack() as stack:

        def start(*arguments, **options):
            process = starter(*arguments, **options)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(scope="session")
def forker():
    with Workspace() as workspace:
        yield Forker(workspace)


@pytest.fixture
def loadline(cluster_under_test, forker):
    """Starts `loadline run` with the given flags. A traceback in its log fails the test."""
    started = []
    with Workspace() as workspace:

        def start(*flags, kubeconfig=None, ready=True, **options):
            """`kubeconfig=False` leaves that flag out."""
            if kubeconfig is None:
                kubeconfig = cluster_under_test.kubeconfig
            started.append(Loadline(workspace, kubeconfig, *flags, forker=forker, **options))
            return started[-1].wait_ready() if ready else started[-1]

        yield start
        for instance in started:
            instance.kill()
        logs = [instance.log() for instance in started]
    for number, log in enumerate(logs, 1):
        # pytest shows this only for a test that failed.
        print(f"--- log of loadline run #{number} ---\n{log[-20_000:]}")
    assert not any("Traceback (most recent call last)" in log for log in logs), "loadline logged a traceback"
