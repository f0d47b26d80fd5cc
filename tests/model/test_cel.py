"""What device selectors answer, and which names they see."""

import random
import subprocess
import sys

import pytest

from scheduler.model.cel.selector import DeviceSelector, SelectorError
from tests.support.selectors import CASES, ERROR, MATCH, NO_MATCH, NVIDIA, Device, Version


def outcome(selector, facts):
    try:
        return MATCH if selector.matches(facts) else NO_MATCH, ""
    except SelectorError as error:
        return ERROR, str(error)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_answer_is_kube_schedulers_or_a_refusal(case):
    try:
        answer, cause = outcome(DeviceSelector(case.expression), case.device.facts())
    except SelectorError as error:
        answer, cause = ERROR, str(error)
    assert answer == (ERROR if case.refusal else case.answer), cause
    assert (case.refusal or case.cause) in cause
    assert not case.refusal or "Loadline lacks" in cause


def test_a_runtime_error_is_in_kube_schedulers_words():
    selector = DeviceSelector("device.attributes['x.io'].model == 'a'")
    assert outcome(selector, NVIDIA.facts()) == (ERROR, "CEL runtime error: no such key: model")


@pytest.mark.parametrize("allowed", [False, True])
def test_multiple_allocations_can_be_read(allowed):
    facts = NVIDIA.facts()._replace(allows_multiple=allowed)
    assert DeviceSelector("device.allowMultipleAllocations").matches(facts) is allowed


@pytest.mark.parametrize(
    ("expression", "seen"),
    [
        ("device.driver == 'x'", set()),
        ("$A.type == 'gpu' && $C.memory == quantity('1')", {"type", "memory"}),
        (
            "cel.bind(a, $A, has(a.type) || 'index' in a || a.?firmware.hasValue())",
            {"type", "index", "firmware"},
        ),
        ("'resource.kubernetes.io' in device.attributes", {"pcieRoot"}),
    ],
)
def test_a_plain_selector_sees_only_what_it_names(expression, seen):
    selector, facts = DeviceSelector(NVIDIA.spelled_out(expression)), NVIDIA.facts()
    names = [name for name, *_ in facts.attributes + facts.capacity]
    assert {name.partition("/")[2] for name in names if selector.sees(name)} == seen


def random_test(rng):
    section = rng.choice(["device.attributes", "device.capacity", "every"])
    domain, name = rng.choice("de"), rng.choice("xyz")
    names = rng.choice([f"{section}['{domain}']", f"{section}.{domain}", f"{section}[device.driver]", "one"])
    return rng.choice(
        [
            f"{names}.{name} == 1",
            f"{names}['{name}'] != 1",
            f"{names}['' + '{name}'] == 1",
            f"{names}.?{name}.hasValue()",
            f"has({names}.{name})",
            f"'{name}' in {names}",
            f"'' + '{name}' in {names}",
            f"size({names}) > 1",
            f"{names} == {{}}",
            f"{{}} != {names}",
            f"{names}.exists(n, n == '{name}')",
            f"has([{names}][0].{name})",
            f"has((true ? {names} : {{}}).{name})",
            f"optional.ofNonZeroValue({names}).hasValue()",
            f"{section}[?'{domain}'].?{name}.hasValue()",
            f"'{domain}' in {section}",
            f"device.driver in {section}",
            f"size({section}) == 1",
            f"{section}.all(d, d == '{domain}')",
        ]
    )


def random_facts(rng):
    names = [f"{domain}/{name}" for domain in "de" for name in "xyz"]
    attributes = {name: rng.choice([1, 2, "a", Version("1.0.0")]) for name in names if rng.random() < 0.4}
    return Device("d", attributes, {name: "1" for name in names if rng.random() < 0.4}).facts()


def test_unseen_names_never_bear_on_the_outcome():
    rng = random.Random(1)
    devices = [random_facts(rng) for _ in range(12)]
    dropped = 0
    for _ in range(250):
        body = rng.choice([" && ", " || "]).join(random_test(rng) for _ in range(rng.randint(1, 2)))
        expression = f"cel.bind(every, device.attributes, cel.bind(one, every.e, {body}))"
        selector, unfiltered = DeviceSelector(expression), DeviceSelector(expression)
        # `matches` itself leaves out what is unseen.
        unfiltered.sees = lambda name: True
        for facts in devices:
            seen = facts._replace(
                attributes=tuple(each for each in facts.attributes if selector.sees(each[0])),
                capacity=tuple(each for each in facts.capacity if selector.sees(each[0])),
            )
            dropped += seen != facts
            assert outcome(selector, seen) == outcome(unfiltered, facts), (expression, facts)
    assert dropped > 300


def test_the_library_is_not_loaded_by_the_import():
    script = "import sys, scheduler.model.cel.selector; sys.exit('cel_expr_python' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
