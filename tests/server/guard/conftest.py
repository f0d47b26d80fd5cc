from contextlib import closing

import pytest

from tests.server.guard.installed import Installed
from tests.support.proxy import proxy

__all__ = ["proxy"]


@pytest.fixture
def installed(cluster_under_test, loadline):
    with closing(Installed(cluster_under_test, loadline)) as installation:
        yield installation
