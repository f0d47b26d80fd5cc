"""Folders that are not manifests until a tool has rendered them: kustomizations and Helm charts."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from scheduler.model.errors import UserError

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_RENDERERS = (("kubectl", "kustomize"), ("kustomize", "build"))


class Kustomization(NamedTuple):
    folder: str

    def __str__(self) -> str:
        return f"the output of -k {self.folder}"

    def render(self) -> bytes:
        for program, verb in _RENDERERS:
            if shutil.which(program):
                # A whole path cannot be taken for a flag or for a repository's address.
                command = [program, verb, str(Path(self.folder).absolute())]
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
                if done.returncode:
                    problem = done.stderr.decode(errors="replace").strip()
                    raise UserError(f"`{program} {verb}` failed on {self.folder}: {problem}")
                return done.stdout
        raise UserError("-k needs kubectl or kustomize on the PATH")


def refuse_unrendered(file: Path) -> None:
    """The files beside such a one are not what a cluster would get."""
    if file.name in _KUSTOMIZATIONS:
        raise UserError(f"{file} makes its folder a kustomization. To render it, pass -k {file.parent}")
    if file.name == "Chart.yaml":
        raise UserError(
            f"{file} makes its folder a Helm chart. Pipe the output of `helm template {file.parent}` to -f -"
        )
