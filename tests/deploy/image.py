"""Follows the Dockerfile without a container engine, and runs the result as a kubelet would.

A folder stands for the image's root, and conda-forge's Python of the same version for the base image.
"""

import json
import os
import re
import shutil
from pathlib import Path

from scheduler.sandbox.binaries import fetch
from tests.deploy.installation import ROOT, output

# Runs in a mount namespace of its own: puts the token where a pod finds it, and takes away all writing.
_POD_MOUNTS = """
set -e
mount -t tmpfs -o mode=755 tmpfs /var/run
mkdir -p /var/run/secrets/kubernetes.io
cp -r "$0" /var/run/secrets/kubernetes.io/serviceaccount
for target in $(findmnt -rno TARGET -O rw -t noproc); do mount -o remount,bind,ro "$target" || true; done
exec "$@"
"""


def instructions():
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", " ")
    return [line.split(maxsplit=1) for line in text.splitlines() if line.strip()]


def copy_context(destination):
    """Applies .dockerignore, where the last pattern to match a path decides."""
    included = {}
    for line in (ROOT / ".dockerignore").read_text().split():
        # Under `**`, only what is included so far can change.
        tops = [path for path, kept in included.items() if kept] if line.startswith("**") else [ROOT]
        included |= {path: line.startswith("!") for top in tops for path in top.glob(line.lstrip("!"))}

    def ignored(folder, names):
        return [name for name in names if not included.get(Path(folder, name), True)]

    shutil.copytree(ROOT, destination, ignore=ignored)


class Image:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root"
        self._stage = None
        copy_context(folder / "context")
        for keyword, rest in instructions():
            getattr(self, f"_{keyword.lower()}")(rest)

    def _inside(self, text):
        return re.sub(r"(?<![\w/])/(?=opt|src|usr)", f"{self.root}/", text)

    def _from(self, rest):
        base, *name = rest.split(" AS ")
        if self._stage:
            self.root.rename(self.folder / self._stage)
        self._stage = "".join(name)
        version = re.fullmatch(r"python:(\d+\.\d+)-slim-\w+", base)[1]
        python = fetch(f"python={version}", "pip").parent
        unneeded = shutil.ignore_patterns("__pycache__", "include", "share", "*.a", "libicu*")
        shutil.copytree(python, self.root / "usr/local", symlinks=True, ignore=unneeded)
        self.env = {"PATH": f"{self.root}/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        self._directory = self.root

    def _workdir(self, rest):
        self._directory = Path(self._inside(rest))
        self._directory.mkdir(parents=True)

    def _copy(self, rest):
        *sources, target = rest.split()
        origin = sources.pop(0).removeprefix("--from=") if sources[0].startswith("--from=") else "context"
        target = self._directory / self._inside(target)
        for source in (self.folder / origin / each.lstrip("/") for each in sources):
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True)
            else:
                shutil.copy(source, target)

    def _run(self, rest):
        # pip finds its index as it does outside.
        network = {k: v for k, v in os.environ.items() if re.search(r"^PIP_|^HOME$|_PROXY$", k, re.I)}
        output("sh", "-c", self._inside(rest), cwd=self._directory, env=network | self.env, umask=0o022)

    def _env(self, rest):
        for name, value in (each.split("=", 1) for each in self._inside(rest).split()):
            self.env[name] = value.replace("$PATH", self.env["PATH"])

    def _user(self, rest):
        self.uid, self.gid = map(int, rest.split(":"))

    def _expose(self, rest):
        self.port = int(rest)

    def _entrypoint(self, rest):
        self.entrypoint = json.loads(rest)

    def _cmd(self, rest):
        self.arguments = json.loads(rest)

    def in_pod(self, command, secrets, env=None):
        """A command line that runs `command` as the image's user, on a read-only file system."""
        if os.geteuid() == 0:
            isolate = ["unshare", "--mount"]
            become = ["setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"]
        else:
            isolate = ["unshare", "--map-root-user", "--mount"]
            become = ["unshare", f"--map-user={self.uid}", f"--map-group={self.gid}"]
        variables = [f"{name}={value}" for name, value in {**self.env, "HOME": "/", **(env or {})}.items()]
        return [
            *isolate,
            "sh",
            "-c",
            _POD_MOUNTS,
            secrets,
            *become,
            "env",
            "-i",
            "-C",
            "/",
            *variables,
            *command,
        ]
