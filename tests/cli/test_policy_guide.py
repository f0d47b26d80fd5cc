"""docs/policy.md: its examples print what it says, and it covers every field."""

import re
import shlex
import subprocess

import pytest

from scheduler.model.policy_schema import SPEC
from tests.deploy.installation import ROOT
from tests.support.loadline import LOADLINE

PAGE = (ROOT / "docs/policy.md").read_text()
FILES = dict(re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", PAGE))
SESSIONS = re.findall(r"(?s)```console\n\$ loadline (.*?)\n(.*?)```", PAGE)


@pytest.mark.parametrize(
    ("session", "status"), list(zip(SESSIONS, [1, 2], strict=True)), ids=["plan", "typo"]
)
def test_an_example_prints_what_the_page_shows(tmp_path, session, status):
    arguments, shown = session
    for name, text in FILES.items():
        (tmp_path / name).write_text(f"# {name}\n{text}")
    result = subprocess.run(
        [*LOADLINE, *shlex.split(arguments)], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.stdout + result.stderr).split() == shown.split()
    assert result.returncode == status


def test_every_field_has_a_row():
    fields = SPEC["properties"]
    names = [*fields, *fields["nodePools"]["items"]["properties"], *fields["budgets"]["items"]["properties"]]
    assert [name for name in names if f"\n| `{name}` |" not in PAGE] == []
