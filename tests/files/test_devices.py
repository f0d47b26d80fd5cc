"""The kinds of resource.k8s.io: slips are named, and each version is read or refused."""

import json

import pytest

from scheduler.files.documents import read_documents
from scheduler.files.manifests import read_manifests
from scheduler.model.errors import UserError
from tests.support.devices import (
    claim,
    claim_template,
    device,
    device_class,
    option,
    resource_slice,
    taint_rule,
    using,
)
from tests.support.objects import container, pod

CLAIM, SLICE = (
    claim("c", option(2)),
    resource_slice("a", [device("x", {"model": "h100"}, capacity={"memory": "1Gi"})]),
)
POD = pod("p", containers=[container() | {"resources": {"claims": [{"name": "c"}]}}], **using("c"))
MATCHED = claim("c", constraints=[{"requests": ["r0"], "matchAttribute": "a/b"}])


@pytest.fixture
def read(tmp_path):
    def read(obj, right="", wrong=""):
        assert right in json.dumps(obj)
        (tmp_path / "app.json").write_text(json.dumps(obj).replace(right, wrong))
        return read_manifests(read_documents(tmp_path / "app.json"), "default")

    return read


SLIPS = {
    "v1beta1": (CLAIM, "/v1", "/v1beta1", "a ResourceClaim is resource.k8s.io/v1, not"),
    "a misspelt kind": (SLICE, '"ResourceSlice"', '"ResourceSlices"', "Did you mean ResourceSlice?"),
    "a misspelt field": (CLAIM, '"count"', '"cuont"', "Did you mean count?"),
    "a quoted count": (CLAIM, '"count": 2', '"count": "2"', "exactly.count: expected a whole number"),
    "a mode": (CLAIM, "ExactCount", "Exact", "not one of ExactCount, All"),
    "no class": (CLAIM, '"gpu"', '""', "deviceClassName: is missing"),
    "a request of v1beta1": (
        CLAIM,
        '"exactly"',
        '"deviceClassName": "gpu", "exactly"',
        "deviceClassName: does not belong",
    ),
    "a request for nothing": (claim("c", []), "", "", "needs exactly one of exactly, firstAvailable"),
    "two requests of one name": (claim("c", option(), option()), "r1", "r0", "2 are named 'r0'"),
    "a constraint on no request": (MATCHED, '["r0"]', '["r1"]', "there is no request 'r1'"),
    "a template without its inner spec": (
        CLAIM,
        '"ResourceClaim"',
        '"ResourceClaimTemplate"',
        "spec.devices: does not belong",
    ),
    "a slice for no node": (SLICE, '"nodeName": "a", ', "", "exactly one of nodeName"),
    "a slice for one node and all": (
        SLICE,
        '"driver"',
        '"allNodes": true, "driver"',
        "has nodeName and allNodes",
    ),
    "a bare attribute": (SLICE, '{"string": "h100"}', '"h100"', "attributes.model: expected a mapping"),
    "a capacity": (SLICE, "1Gi", "1GB", "'1GB' is not a quantity"),
    "two devices of one name": (resource_slice("a", 2), "gpu-1", "gpu-0", "2 are named 'gpu-0'"),
    "a pod's claim that names nothing": (
        POD,
        ', "resourceClaimName": "c"',
        "",
        "exactly one of resourceClaimName",
    ),
    "a container's claim that the pod lacks": (POD, '[{"name": "c"}]', '[{"name": "d"}]', "'d' is not among"),
}


@pytest.mark.parametrize("obj, right, wrong, message", SLIPS.values(), ids=SLIPS)
def test_a_slip_is_named(read, obj, right, wrong, message):
    with pytest.raises(UserError) as caught:
        read(obj, right, wrong)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "obj",
    [CLAIM, SLICE, device_class(), claim_template("t"), taint_rule("r", pool="a")],
    ids=lambda each: each["kind"],
)
def test_v1beta2_is_read_alike(read, obj):
    found = read(obj | {"apiVersion": "resource.k8s.io/v1beta2"})
    assert ([each.body["spec"] for each in found.objects], found.warnings) == ([obj["spec"]], [])
