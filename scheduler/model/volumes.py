"""A pod's volumes."""

from typing import Any

from scheduler.model.meta import Wire


class Volume(Wire):
    name: str = ""
    persistent_volume_claim: Any = None
    ephemeral: Any = None

    @property
    def affects_placement(self) -> bool:
        return self.persistent_volume_claim is not None or self.ephemeral is not None
