"""Which policy a command answers by, and how sure it is that the scheduler has the same."""

from typing import NamedTuple

from scheduler.analysis import caveats
from scheduler.cli import output
from scheduler.cli.sources.inputs import Inputs
from scheduler.model.errors import UserError
from scheduler.model.policy import BrokenPolicy, Policy
from scheduler.model.policy_document import PolicyError, parse_policy, policy_in_force, rejection_of
from scheduler.model.policy_schema import KIND


class ChosenPolicy(NamedTuple):
    policy: Policy | BrokenPolicy
    caveats: list[str]


def choose_policy(inputs: Inputs, flag: Policy | None, scheduler_name: str) -> ChosenPolicy:
    """That of --policy, or else the one named after the scheduler: in the files, or else in the cluster."""
    given = flag or _in_files(inputs, scheduler_name)
    if inputs.cluster is None:
        return ChosenPolicy(given or Policy(), [])
    if given:
        return ChosenPolicy(given, [caveats.GIVEN_POLICY])
    listed = inputs.cluster.list_all({KIND: dict})[KIND]
    if KIND in inputs.cluster.forbidden:
        return ChosenPolicy(Policy(), [caveats.HIDDEN_POLICY])
    resource = next((each for each in listed if each["metadata"]["name"] == scheduler_name), None)
    in_force = policy_in_force(resource) if resource else Policy()
    if resource and (rejection := rejection_of(resource, in_force)):
        output.warn(rejection)
    return ChosenPolicy(in_force, caveats.on_cluster_policy(resource, scheduler_name))


def _in_files(inputs: Inputs, scheduler_name: str) -> Policy | None:
    for manifest in inputs.of_kind(KIND):
        if manifest.name != scheduler_name:
            output.warn(f"{manifest}: ignored, since the scheduler's name is {scheduler_name}")
            continue
        try:
            return parse_policy(manifest.body)
        except PolicyError as error:
            raise UserError("\n  ".join([f"{manifest}: is not valid:", *error.problems])) from error
    return None
