"""What an assumed pod has been given of devices."""

from typing import NamedTuple

from scheduler.model.devices.asks import Option
from scheduler.model.devices.capacity import Consumed
from scheduler.model.devices.claims import Allocation, Claim
from scheduler.model.devices.slices import Device
from scheduler.model.record import PodRecord


class Pick(NamedTuple):
    option: Option
    device: Device
    consumed: Consumed
    share_id: str = ""


class Choice(NamedTuple):
    """What an assumed pod has of one claim."""

    claim: Claim
    allocation: Allocation
    picks: tuple[Pick, ...] | None
    """What to write. None if the claim had its devices before."""


class Choices(NamedTuple):
    pod: PodRecord
    of_claims: tuple[Choice, ...]
    problem: str = ""
