"""Reading a policy document: what it means, and what is said about a bad one."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.model.policy import BrokenPolicy, Budget, MissingLimits, NodePool, Policy, Preemption, Strategy
from scheduler.model.policy_document import PolicyError, PolicyFollower, parse_policy, policy_in_force
from scheduler.model.policy_schema import SPEC
from scheduler.model.selectors import Requirement, Selector
from tests.support.objects import policy
from tests.support.policy_cases import BAD_SPECS, FULL_SPEC


def problems(document):
    with pytest.raises(PolicyError) as refusal:
        parse_policy(document)
    return refusal.value.problems


def test_every_field_is_read():
    assert FULL_SPEC.keys() == SPEC["properties"].keys()
    general = Selector.of(
        [Requirement("pool", "In", ("general",)), Requirement("example.com/spot", "DoesNotExist")]
    )
    assert parse_policy(policy(**FULL_SPEC)) == Policy(
        strategy=Strategy.PACK,
        preemption=Preemption.ALL,
        gang_reserve_after_seconds=300,
        limit_risk_weight=2,
        reserve_for_daemon_sets=True,
        require_cpu_hardcap=True,
        node_pools=(
            NodePool(
                "general",
                general,
                pods_per_core=10,
                reserved={"cpu": 500, "memory": 1536 * 2**20, "hugepages-2Mi": 4 * 2**20},
                max_limit_ratio={"memory": Fraction(115, 100), "cpu": Fraction(4)},
                missing_limits=MissingLimits.REFUSE,
            ),
            NodePool("pool-1", max_limit_ratio={"cpu": Fraction(3, 2)}),
        ),
        cluster_resources={"example.com/license": 5},
        budgets=(Budget("team-a", Selector.equal_to({"team": "a"}), {"memory": 10**10, "cpu": 2500}),),
    )


@pytest.mark.parametrize("document", [{}, {"spec": None}, policy(), policy(strategy=None, nodePools=[])])
def test_every_field_is_optional(document):
    assert parse_policy(document) == Policy()


@given(st.integers(1, 10**9))
@settings(derandomize=True, deadline=None)
def test_a_ratio_is_the_decimal_that_was_written(ten_thousandths):
    written = f"{ten_thousandths // 10**4}.{ten_thousandths % 10**4:04}"
    [pool] = parse_policy(policy(nodePools=[{"maxLimitRatio": {"memory": float(written)}}])).node_pools
    assert pool.max_limit_ratio == {"memory": Fraction(ten_thousandths, 10**4)}


@pytest.mark.parametrize(("spec", "path", "advice"), BAD_SPECS.values(), ids=BAD_SPECS)
def test_a_bad_field_is_named_with_advice(spec, path, advice):
    [problem] = problems(policy(**spec))
    assert problem.startswith(f"{path}: ")
    assert advice in problem


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ({"sepc": {}}, "sepc: unknown field; did you mean spec?"),
        ({"strategy": "Pack"}, "strategy: unknown field; it belongs at spec.strategy"),
        ({"metadata": {"spec": {}}}, "metadata.spec: unknown field; it belongs at spec"),
        (
            {"apiVersion": "loadline.dev/v2"},
            "apiVersion: must be loadline.dev/v1alpha1, not 'loadline.dev/v2'",
        ),
        ({"kind": "Pod", "spec": {"containers": []}}, "kind: must be SchedulingPolicy, not 'Pod'"),
        (
            {"spec": {"clusterResources": {"a.io/b": None}}},
            "spec.clusterResources['a.io/b']: must be a quantity",
        ),
        (["spec"], "the document: must be a mapping, not a list"),
    ],
)
def test_a_bad_document(document, problem):
    [found] = problems(document)
    assert found.startswith(problem)


def test_problems_are_reported_together_up_to_a_limit():
    assert len(problems(policy(stratgy="Pack", nodePools=[{"reserved": {"cpu": -1}}]))) == 2
    many = problems(policy(**{f"field{number}": 1 for number in range(50)}))
    assert many[20:] == ["and 30 more"]


def test_the_policy_in_force_is_the_spec_then_the_last_accepted_spec_then_broken():
    status = {"acceptedSpec": {"strategy": "Pack"}}
    assert policy_in_force({**policy(limitRiskWeight=3), "status": status}) == Policy(limit_risk_weight=3)
    assert policy_in_force({**policy(stratgy="x"), "status": status}) == Policy(strategy=Strategy.PACK)
    assert policy_in_force({**policy(stratgy="x"), "status": {"acceptedSpec": {}}}) == Policy()
    broken = BrokenPolicy("spec.stratgy: unknown field; did you mean strategy?")
    assert policy_in_force(policy(stratgy="x")) == broken
    assert policy_in_force({**policy(stratgy="x"), "status": {"acceptedSpec": {"newer": 1}}}) == broken


def test_a_valid_spec_stays_in_force_until_the_status_has_caught_up():
    def version(generation, spec, judged=1, accepted=1, uid="first"):
        status = {"observedGeneration": judged, "acceptedSpec": {"limitRiskWeight": accepted}}
        return {"metadata": {"uid": uid, "generation": generation}, "spec": spec, "status": status}

    follower, typo = PolicyFollower(), {"limitRiskWieght": 3}
    assert follower.in_force(version(2, {"limitRiskWeight": 2})) == Policy(limit_risk_weight=2)
    assert follower.in_force(version(3, typo)) == Policy(limit_risk_weight=2)
    # After a gap in the watch, the status knows better.
    assert follower.in_force(version(5, typo, judged=4, accepted=4)) == Policy(limit_risk_weight=4)
    assert isinstance(follower.in_force(version(1, typo, uid="second") | {"status": {}}), BrokenPolicy)


def test_metadata_from_a_newer_api_server_does_not_break_the_resource():
    assert policy_in_force({"metadata": {"name": "loadline", "shard": 3}}) == Policy()


def near(schema):
    """Values that follow the schema for a while, and then do not."""
    anything = st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
        lambda inner: (
            st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2) | st.integers(), inner)
        ),
        max_leaves=3,
    )
    if "properties" in schema:
        fields = {name: near(field) for name, field in schema["properties"].items()}
        return st.fixed_dictionaries({}, optional=fields) | st.none()
    if "items" in schema:
        return st.lists(near(schema["items"]), max_size=2)
    if "additionalProperties" in schema:
        return st.dictionaries(st.sampled_from(["cpu", "memory", "a.io/b", 1]), anything, max_size=2)
    return st.sampled_from(schema.get("enum", ["a"])) | anything


@given(near(SPEC))
@settings(derandomize=True, deadline=None, max_examples=200)
def test_no_document_crashes_the_reader(spec):
    assert isinstance(policy_in_force({"spec": spec}), Policy | BrokenPolicy)
