"""Loadline installed outside the checkout, from a wheel and from a git URL.

To spare a download, each new environment gets links to the installed copies of what pyproject.toml
declares, and of nothing else. So a dependency that is not declared still shows.
"""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.objects import node, pod

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PIP = (sys.executable, "-m", "pip", "--quiet")


def run(*command, cwd, status=0):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=240)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def link(requirements, site_packages, extras=("",)):
    for requirement in map(Requirement, requirements):
        if requirement.marker and not any(requirement.marker.evaluate({"extra": each}) for each in extras):
            continue
        installed = distribution(requirement.name)
        for entry in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site_packages / entry).exists():
                (site_packages / entry).symlink_to(installed.locate_file(entry))
        link(installed.requires or [], site_packages, ("", *requirement.extras))


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        self.loadline = folder / "bin" / "loadline"

    def install(self, requirement, *, sandbox):
        extra = PROJECT["optional-dependencies"]["sandbox"] if sandbox else []
        link(PROJECT["dependencies"] + extra, self.site_packages)
        run(*PIP, "--python", self.folder / "bin" / "python", "install", requirement, cwd=self.folder)

    def run(self, *arguments, status=0):
        return run(self.loadline, *arguments, cwd=self.folder, status=status)


@pytest.fixture
def source(tmp_path):
    """A copy, so that building leaves nothing in the checkout."""
    folder = tmp_path / "source"
    shutil.copytree(ROOT / "scheduler", folder / "scheduler", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def assert_demo_works(environment):
    assert "encoder-3 waits: 0/4 nodes are available" in environment.run("demo").stdout


def test_a_wheel_schedules_without_the_extra_and_runs_the_demo_with_it(source, tmp_path, cluster, loadline):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    environment = Environment(tmp_path / "environment")
    environment.install(wheel, sandbox=False)

    assert "demo" in environment.run("--help").stdout
    assert "kube-loadline[sandbox]" in environment.run("demo", status=2).stderr
    cluster.create_all([node("n1"), pod("web")])
    loadline(command=[environment.loadline])
    assert cluster.wait_bound("web") == "n1"

    environment.install(f"{wheel}[sandbox]", sandbox=True)
    assert_demo_works(environment)


def test_a_git_url_gives_the_demo_and_with_it_the_scheduler(source, tmp_path):
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message=Copy"]):
        run(*git, *arguments, cwd=source)
    environment = Environment(tmp_path / "environment")
    environment.install(f"kube-loadline[sandbox] @ git+file://localhost{source}", sandbox=True)
    assert_demo_works(environment)
