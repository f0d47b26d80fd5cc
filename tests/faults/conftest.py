import pytest

from tests.support.proxy import proxy

__all__ = ["proxy"]


@pytest.fixture
def run(loadline, proxy):
    """Starts `loadline run` behind the proxy."""
    return lambda *flags, **options: loadline(*flags, **{"kubeconfig": proxy.kubeconfig, **options})
