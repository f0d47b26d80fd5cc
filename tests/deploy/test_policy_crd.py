"""The CRD agrees with the reader, and the real API server drops nothing that the reader would object to."""

import json

import pytest

from scheduler.cli.sources.policy_file import read_policy
from scheduler.model import policy_schema
from scheduler.model.policy import BrokenPolicy
from scheduler.model.policy_document import parse_policy, policy_in_force
from scheduler.sandbox.api import ApiError
from tests.deploy.installation import POLICY_CRD
from tests.support.objects import policy
from tests.support.policy_cases import BAD_SPECS, FULL_SPEC
from tests.support.waiting import wait_until

[VERSION] = POLICY_CRD["spec"]["versions"]
SCHEMA = VERSION["schema"]["openAPIV3Schema"]


@pytest.fixture(scope="module")
def api(module_cluster):
    module_cluster.install_crd(POLICY_CRD)
    return module_cluster


def stored(api, document):
    """What the API server keeps when it is told not to validate fields."""
    return api.request("POST", api.path("SchedulingPolicy"), document, dryRun="All", fieldValidation="Ignore")


def without_descriptions(value):
    if not isinstance(value, dict):
        return value
    return {key: without_descriptions(item) for key, item in value.items() if key != "description"}


def fields(schema):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield name, field
        yield from fields(field)


def test_the_crd_has_the_readers_schema():
    assert without_descriptions(SCHEMA["properties"]["spec"]) == policy_schema.SPEC
    names = POLICY_CRD["spec"]["group"], VERSION["name"], POLICY_CRD["spec"]["names"]["kind"]
    assert names == (policy_schema.GROUP, policy_schema.VERSION, policy_schema.KIND)


def test_every_field_is_described(api):
    assert [name for name, field in fields(SCHEMA) if not field.get("description")] == []
    field = "schedulingpolicy.spec.nodePools.podsPerCore"
    wait_until(lambda: "CPU capacity" in api.kubectl("explain", field, check=False).stdout, "kubectl explain")


@pytest.mark.parametrize(("spec", "path", "advice"), BAD_SPECS.values(), ids=BAD_SPECS)
def test_a_bad_spec_is_refused_or_kept_for_the_reader_to_refuse(api, spec, path, advice):
    try:
        verdict = policy_in_force(stored(api, policy(**spec)))
    except ApiError as error:
        assert error.status == 422
        assert path.split("['")[0] in str(error)
    else:
        assert verdict.problem.startswith(path)
        assert advice in verdict.problem


def test_a_misspelt_spec_is_kept(api):
    document = policy()
    document["sepc"] = document.pop("spec")
    assert policy_in_force(stored(api, document)) == BrokenPolicy("sepc: unknown field; did you mean spec?")


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_policy_means_the_same_after_a_trip_through_the_cluster(api, tmp_path, form):
    api.kubectl("apply", "-f", "-", stdin=json.dumps(policy(**FULL_SPEC)))
    saved = tmp_path / f"policy.{form}"
    saved.write_text(api.kubectl("get", "schedulingpolicies", "-o", form, "--show-managed-fields").stdout)
    expected = parse_policy(policy(**FULL_SPEC))
    assert read_policy(saved) == expected
    assert policy_in_force(api.get("SchedulingPolicy", "loadline")) == expected
