import pytest

from tests.faults.scenery import QUICK
from tests.support.proxy import proxy

__all__ = ["proxy"]


@pytest.fixture
def run(loadline, proxy):
    """Starts `loadline run` behind the proxy, with short timings."""
    return lambda *flags, **options: loadline(*QUICK, *flags, **{"kubeconfig": proxy.kubeconfig, **options})
