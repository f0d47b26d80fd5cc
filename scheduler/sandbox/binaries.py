"""Fetches programs from conda-forge, once, into the user's cache folder."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

import rattler

from scheduler.model.errors import UserError

KUBERNETES_VERSIONS = ("1.34.3", "1.33.4", "1.32.3")
ETCD_VERSION = "3.4.16"


def kubernetes_version() -> str:
    version = os.environ.get("LOADLINE_KUBERNETES_VERSION") or KUBERNETES_VERSIONS[0]
    if version not in KUBERNETES_VERSIONS:
        raise UserError(
            f"LOADLINE_KUBERNETES_VERSION is {version!r}; choose one of {', '.join(KUBERNETES_VERSIONS)}"
        )
    return version


def program(name: str) -> Path:
    """The path of etcd, kubectl or one of the kube-* servers."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        path = Path(assets, name).absolute()
        if not os.access(path, os.X_OK):
            raise UserError(f"KUBEBUILDER_ASSETS is {assets}, which holds no executable {name}")
        return path
    version = kubernetes_version()
    return (
        fetch(f"kubernetes-server=={version}", f"kubernetes-client=={version}", f"etcd=={ETCD_VERSION}")
        / name
    )


def fetch(*specs: str) -> Path:
    """The `bin` folder of these conda-forge packages, which are downloaded on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loadline").absolute()
    prefix = cache / re.sub(r"[^\w.]+", "-", "_".join(specs))
    if not prefix.exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not prefix.exists():
                    _install(specs, prefix)
        # rattler's errors share no base class.
        except Exception as error:
            raise UserError(
                f"cannot fetch {', '.join(specs)} from conda-forge into {cache}: {error}"
            ) from error
    return prefix / "bin"


def _install(specs: tuple[str, ...], prefix: Path) -> None:
    """Builds the prefix under another name, so that a folder with the final name is always whole."""
    print(f"Fetching {', '.join(specs)} from conda-forge into {prefix.parent}", file=sys.stderr)
    staging = prefix.with_name("staging")
    shutil.rmtree(staging, ignore_errors=True)

    async def download() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=staging / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            target_prefix=staging / "prefix",
            alternative_target_prefix=prefix,
            cache_dir=staging / "packages",
            show_progress=True,
        )

    asyncio.run(download())
    (staging / "prefix").rename(prefix)
    shutil.rmtree(staging)
