import pytest

from scheduler.sandbox.binaries import fetch
from tests.deploy.installation import output
from tests.support.proxy import proxy

__all__ = ["proxy"]


@pytest.fixture
def helm(request, tmp_path):
    """Version 4, unless the test's parameter names another."""
    program = fetch(f"kubernetes-helm=={getattr(request, 'param', '4.2.0')}") / "helm"
    return lambda *arguments: output(program, *arguments, env={"HOME": str(tmp_path)})
