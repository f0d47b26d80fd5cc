"""What a decision about devices exercised."""

import re

from tests.parity.devices.recording import results_of
from tests.parity.findings import Findings


class DeviceFindings(Findings):
    noun = "decisions about pods with claims or class-supplied resources"

    def exercised_by(self, decision):
        step = decision.step
        if step.message:
            yield from (f"waits: {each}" for each in _MESSAGES if each in step.message)
            return
        yield "placed"
        if any("allocation" in each["status"] for each in step.claims):
            yield "placed: with a claim that was allocated already"
        if len(step.after) - 1 > len(step.claims):
            yield "placed: with a claim for extended resources"
        for claim in step.after[1:]:
            allocation = claim["status"]["allocation"]
            yield "written: " + "no " * ("nodeSelector" not in allocation) + "nodeSelector"
            yield from (
                f"written: config {each['source']}"
                for each in allocation.get("devices", {}).get("config", ())
            )
            for result in results_of(claim):
                yield from (
                    f"written: {each}" for each in result.keys() - {"request", "driver", "pool", "device"}
                )
                if re.search("/o[1-9]", result["request"]):
                    yield "written: a later alternative"


_MESSAGES = (
    "cannot allocate all claims",
    "resourceclaim not available on the node",
    "deallocation of ResourceClaim completed",
    "does not exist",
    "CEL runtime error",
    "is currently being updated",
    "is currently invalid",
    "duplicate device name",
    "a claim constraint would not be satisfied",
    "exceeds the claim limit",
    "Insufficient",
)
