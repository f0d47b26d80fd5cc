"""`--policy FILE`, as people and kubectl write such files."""

import json
from fractions import Fraction

import pytest
import yaml

from scheduler.cli.sources.policy_file import read_policy
from scheduler.model.errors import UserError
from scheduler.model.policy import NodePool, Policy
from tests.support.objects import pod, policy

DOCUMENT = policy(nodePools=[{"name": "all", "maxLimitRatio": {"memory": 1.15}}])
TEXT = yaml.safe_dump(DOCUMENT)
FROM_KUBECTL = {
    **DOCUMENT,
    "metadata": {
        "name": "loadline",
        "uid": "1",
        "generation": 2,
        "creationTimestamp": "2026-01-01T00:00:00Z",
    },
    "status": {"acceptedSpec": {"strategy": "Pack"}, "conditions": []},
}
SAME = {
    "plain": TEXT.encode(),
    "from Windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "from PowerShell": TEXT.encode("utf-16"),
    "JSON": json.dumps(DOCUMENT).encode(),
    "kubectl get NAME": yaml.safe_dump(FROM_KUBECTL).encode(),
    "kubectl get": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [FROM_KUBECTL]}).encode(),
    "beside a pod": yaml.safe_dump_all([pod("web"), DOCUMENT]).encode(),
}
REFUSED = {
    "empty": ("# nothing yet\n", "holds no SchedulingPolicy"),
    "two": (f"{TEXT}---\n{TEXT}", "holds 2 policies"),
    "cut in two": (TEXT.replace("spec:", "---\nspec:"), "holds 2 policies"),
    "a pod": (yaml.safe_dump(pod("web")), "kind: must be SchedulingPolicy, not 'Pod'"),
    "misspelt": (
        TEXT.replace("nodePools", "nodePool"),
        "spec.nodePool: unknown field; did you mean nodePools?",
    ),
    "a field given twice": (f"{TEXT}  nodePools: []\n", "nodePools"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_form_gives_the_same_policy(tmp_path, content):
    (tmp_path / "policy.yaml").write_bytes(content)
    expected = Policy(node_pools=(NodePool("all", max_limit_ratio={"memory": Fraction(115, 100)}),))
    assert read_policy(tmp_path / "policy.yaml") == expected


@pytest.mark.parametrize(("text", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(UserError, match=r"policy\.yaml") as refusal:
        read_policy(tmp_path / "policy.yaml")
    assert cause in str(refusal.value)
