"""Binds or provisions the volumes reserved for an assumed pod."""

from collections.abc import Callable

from scheduler.cache.cluster import Cluster
from scheduler.kube.client import ApiClient
from scheduler.model.record import PodRecord


class VolumeError(Exception):
    """The pod's volumes will not be ready on its node."""


class VolumeBinder:
    def __init__(self, api: ApiClient, cluster: Cluster) -> None:
        self._api, self._cluster = api, cluster

    async def provide(self, pod: PodRecord, guard: Callable[[], bool]) -> None:
        raise VolumeError("Loadline cannot bind volumes yet")

    def notice(self) -> None:
        """A node or a storage object changed."""
