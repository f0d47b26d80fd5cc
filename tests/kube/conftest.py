from contextlib import AsyncExitStack

import pytest

from scheduler.kube.client import ApiClient
from scheduler.kube.connection.credentials import load_credentials
from scheduler.kube.connection.target import Target
from scheduler.kube.reflector import Reflector
from scheduler.kube.resources import PODS
from tests.kube.stores import Item, Store
from tests.support.proxy import LoopThread, proxy

__all__ = ["proxy"]


@pytest.fixture
def background():
    thread = LoopThread()
    yield thread
    thread.close()


@pytest.fixture
def connect(background):
    """Opens an `ApiClient` on the background loop."""
    stack = AsyncExitStack()

    def open_client(kubeconfig, **options):
        client = ApiClient(load_credentials(Target(str(kubeconfig))), **options)
        return background.run(stack.enter_async_context(client))

    yield open_client
    background.cancel_tasks()
    background.run(stack.aclose())


@pytest.fixture
def api(proxy, connect):
    return connect(proxy.kubeconfig)


@pytest.fixture
def follow(background):
    def start(api, resource=PODS, **options):
        store = Store()
        reflector = Reflector(api, resource, Item, store, on_state=store.states.append, **options)
        background.start(reflector.run())
        background.run(reflector.synced())
        return reflector, store

    return start
