"""The flags that choose a cluster and a user."""

from typing import NamedTuple


class Target(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
