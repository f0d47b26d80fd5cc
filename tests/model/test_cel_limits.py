"""A selector that could stall the scheduler is refused, and an ordinary one is not."""

import time

import pytest

from scheduler.model.cel.selector import DeviceSelector, SelectorError
from tests.support.selectors import NVIDIA, Device

FULL = Device("d", {f"{'n' * 30}{number:02}": "a" * 64 for number in range(31)} | {"x": "a" * 64}, {})
TEN = str(list(range(10)))


def repeated(step, times, start="'aaaaaaaaaa'"):
    return f"cel.bind(s, {start}, " + f"cel.bind(s, {step}, " * times + "size(s) > 0" + ")" * (times + 1)


REFUSED = {
    "empty": ("", "compile error"),
    "syntax": ("device.driver ==", "compile error"),
    "unknown variable": ("node.name == 'a'", "undeclared reference to 'node'"),
    "unknown function": ("true || isURL('a')", r"the function isURL\(\)"),
    "a guard's function": ("holds_no_tagged(1)", r"the function holds_no_tagged\(\)"),
    "bytes": ("dyn(b'v1.0.0') == semver('1.0.0')", "bytes literal"),
    "long": (f"'{'é' * 5200}' == ''", "10 KiB"),
    "brackets": ("(" * 5000 + "true" + ")" * 5000, "too deep"),
    "chain": ("'a'" + ".trim()" * 1000 + " == ''", "too deep"),
    "terms": ("1 in [" + "1," * 5000 + "]", "too costly"),
    "loops": (f"{TEN}.all(a, " * 5 + "true" + ")" * 5, "too costly"),
    "loops over names": ("$A.all(a, $A.all(b, $A.all(c, a != b)))", "too costly"),
    "doubled string": (repeated("s + s + s + s", 12), "too costly"),
    "doubled list": (repeated("s + s + s + s", 12, "[1]"), "too costly"),
    "shared lists": (repeated("[s, s, s, s, s, s, s, s]", 7), "too costly"),
    "replace": (repeated("s.replace('a', s)", 4), "too costly"),
    "join": (repeated("s.split('').join(s)", 4), "too costly"),
    "format": (repeated("'%s%s%s%s'.format([s, s, s, s])", 12), "too costly"),
    "map": (repeated("s.map(x, s)", 6, TEN), "too costly"),
    "repeated class": (r"'a'.matches('\\pL{400}')", "too costly"),
    "repeat after flags": (r"'a'.matches('\\pL(?i){400}')", "too costly"),
    "repeated group": (r"'a'.matches('((\\pL\\pN){9}){9}')", "too costly"),
    "optional letters": (f"'a'.matches('{'a?' * 4000}')", "too costly"),
    "pattern in a loop": ("$A.all(n, n.matches('.{900}'))", "too costly"),
    "copying macro": ("optional.of(1)" + ".optMap(x, x)" * 28 + ".hasValue()", "too costly"),
}

ORDINARY = {
    "many uuids": f"$A.x in {[f'GPU-{number:036}' for number in range(220)]}",
    "many alternatives": " || ".join(f"$A.x == 'model-{number}'" for number in range(150)),
    "filtered list": f"{list(range(200))}.filter(n, n == $A.x).size() > 0",
    "many choices": "".join(f"$A.x == '{number}' ? true : " for number in range(20)) + "false",
    "many binds": "cel.bind(a, $A.x + '', " * 10 + "a == ''" + ")" * 10,
    "every value": "cel.bind(a, device.attributes, a.exists(d, a[d].exists(n, a[d][n] == 1)))",
    "pattern on every name": "$A.exists(n, n.matches('^(mig|gpu)-[0-9a-f]{8}.*$'))",
    "unicode pattern": r"$A.x.matches('(?i)^\\p{L}+ [0-9]{1,4}$')",
    "words against a list": "$A.x.split(',').exists(word, ['b', 'c', 'd'].exists(x, word.contains(x)))",
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_at_once(name):
    expression, cause = REFUSED[name]
    started = time.thread_time()
    with pytest.raises(SelectorError, match=cause):
        DeviceSelector(FULL.spelled_out(expression))
    assert time.thread_time() - started < 0.5


@pytest.mark.parametrize("name", ORDINARY)
def test_it_is_accepted_and_its_weight_bounds_its_time(name):
    selector, facts = DeviceSelector(FULL.spelled_out(ORDINARY[name])), FULL.facts()
    times = []
    for _ in range(5):
        started = time.thread_time()
        assert not selector.matches(facts)
        times.append(time.thread_time() - started)
    # With room for a slow machine.
    assert min(times) < 10 * selector.weight * 20e-6


def test_a_plain_selector_weighs_one():
    assert DeviceSelector(NVIDIA.spelled_out("device.driver == 'x' && $A.type == 'gpu'")).weight == 1


def test_a_costly_pattern_from_a_device_is_refused_when_it_is_met():
    device = Device("d", {"x": r"\pL{400}"}, {})
    selector = DeviceSelector(device.spelled_out("'a'.matches($A.x)"))
    with pytest.raises(SelectorError, match="too costly"):
        selector.matches(device.facts())
