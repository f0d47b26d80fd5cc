import os

import pytest

from tests.kube.connection.mocks import Recorder, Tunnel


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def recorder(background):
    server = Recorder()
    background.run(server.start())
    yield server
    background.run(server.runner.cleanup())


@pytest.fixture
def tunnel(background):
    proxy = Tunnel()
    background.run(proxy.start())
    yield proxy
    background.loop.call_soon_threadsafe(proxy.server.close)
