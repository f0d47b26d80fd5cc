"""A flag's bad value is refused by name, before anything starts."""

import pytest
from click.testing import CliRunner

from scheduler.cli.commands.run.command import command


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--scheduler-name", ""),
        ("--scheduler-name", "Load Line"),
        ("--scheduler-name", "a,metadata.name=b"),
        ("--leader-elect-namespace", "a/b"),
        ("--leader-elect-resource-name", "../x"),
        ("--kube-api-qps", "nan"),
        ("--watch-timeout", "30"),
        ("--listen", "8888"),
    ],
)
def test_a_bad_value(flag, value):
    result = CliRunner().invoke(command, [f"{flag}={value}"])
    assert result.exit_code == 2
    assert f"Invalid value for '{flag}'" in result.output
