"""Devices, and selectors with the answer that kube-scheduler gives for each."""

from typing import NamedTuple

from scheduler.model.cel.facts import Facts

MATCH, NO_MATCH, ERROR = "match", "no match", "error"


class Version(NamedTuple):
    text: str


class Device(NamedTuple):
    """A name without a domain belongs to the driver's."""

    driver: str
    attributes: dict
    capacity: dict

    def facts(self):
        attributes = (
            (self._qualified(name), _kind(value), _plain(value)) for name, value in self.attributes.items()
        )
        capacity = ((self._qualified(name), amount) for name, amount in self.capacity.items())
        return Facts(self.driver, tuple(attributes), tuple(capacity), False)

    def published(self, name):
        """As a ResourceSlice lists it."""
        attributes = {key: {_kind(value): _plain(value)} for key, value in self.attributes.items()}
        capacity = {key: {"value": amount} for key, amount in self.capacity.items()}
        return {"name": name, "attributes": attributes, "capacity": capacity}

    def spelled_out(self, expression):
        """`$A` and `$C` stand for the attributes and the capacity in the driver's domain."""
        expression = expression.replace("$A", f"device.attributes['{self.driver}']")
        return expression.replace("$C", f"device.capacity['{self.driver}']")

    def _qualified(self, name):
        return name if "/" in name else f"{self.driver}/{name}"


def _kind(value):
    return {Version: "version", str: "string", bool: "bool", int: "int"}[type(value)]


def _plain(value):
    return value.text if isinstance(value, Version) else value


class Case(NamedTuple):
    name: str
    device: Device
    expression: str
    answer: str
    # Part of the error, in the words of both schedulers.
    cause: str = ""
    # Part of Loadline's error, where it cannot give the answer.
    refusal: str = ""


NVIDIA = Device(
    "gpu.nvidia.com",
    {
        "type": "gpu",
        "uuid": "GPU-5f1c0a52-77aa-4b0e-9d3c-0123456789ab",
        "productName": "NVIDIA A100-SXM4-40GB",
        "index": 3,
        "driverVersion": Version("550.54.15"),
        "cudaComputeCapability": Version("8.0.0"),
        "firmware": Version("1.2.0-rc.2+build.7"),
        "resource.kubernetes.io/pcieRoot": "pci0000:00",
    },
    {"memory": "40Gi", "multiprocessors": "108"},
)
INTEL = Device(
    "gpu.intel.com", {"family": "Arc A-Series", "sriov": False}, {"memory": "16Gi", "share": "500m"}
)
AMD = Device("gpu.amd.com", {"type": "amdgpu-partition", "profile": "cpx_nps4"}, {"computeUnits": "38"})
NIC = Device("dra.net", {"ifName": "gpu2rdma0", "rdma": True, "mtu": 8896, "alias": "né 12"}, {})

_NO_KEY = ERROR, "no such key: gone"
_NO_OVERLOAD = ERROR, "no such overload"

_TABLE = {
    "nvidia": (
        NVIDIA,
        {
            "class": ("device.driver == 'gpu.nvidia.com' && $A.type == 'gpu'", MATCH),
            "mig-class": ("device.driver == 'gpu.nvidia.com' && $A.type == 'mig'", NO_MATCH),
            "product": ("$A.productName.lowerAscii().matches('^.*a100.*$')", MATCH),
            "memory": ("$C.memory.isGreaterThan(quantity('10Gi'))", MATCH),
            "too-little-memory": ("$C.memory.compareTo(quantity('80Gi')) >= 0", NO_MATCH),
            "driver": ("$A.driverVersion.compareTo(semver('550.9.0')) >= 0", MATCH),
            "indexes": ("$A['index'] in [0, 1, 2]", NO_MATCH),
            "other-domain": ("device.attributes['resource.kubernetes.io'].pcieRoot.endsWith(':00')", MATCH),
        },
    ),
    "intel": (
        INTEL,
        {
            "family": ("$A.family.startsWith('Arc') && !$A.sriov", MATCH),
            "memory": ("$C.memory.compareTo(quantity('16Gi')) >= 0", MATCH),
            "fraction": ("$C.share.asApproximateFloat() == 0.5 && !$C.share.isInteger()", MATCH),
            "rounding": ("quantity('700m').asApproximateFloat() > 0.7", MATCH),
            "fraction-as-integer": ("$C.share.asInteger() == 1", ERROR, "cannot convert value to integer"),
        },
    ),
    "amd": (
        AMD,
        {
            "partition": ('$A.type == "amdgpu-partition" && $A.profile.split("_")[0] == "cpx"', MATCH),
            "units": ("$C.computeUnits.asInteger() > 64", NO_MATCH),
            "guarded-by-driver": (
                "device.driver == 'dra.net' && device.attributes['dra.net'].rdma",
                NO_MATCH,
            ),
        },
    ),
    "nic": (
        NIC,
        {
            "rdma": ("$A.rdma", MATCH),
            "name": ("has($A.ifName) && $A.ifName == 'dummy0'", NO_MATCH),
            "number-in-name": ("int($A.ifName.substring(3, 4)) < 4", MATCH),
            "number-after-space": ("int($A.alias.substring(2)) == 12", ERROR, "type conversion error"),
            "characters": ("$A.alias.size() == 5 && $A.alias.indexOf('1') == 3", MATCH),
            "against-double": ("$A.mtu > 1500.5 && $A.mtu == 8896.0 && 1 < 1.5 && 2u > 1", MATCH),
            "substring-to-end": ("$A.alias.substring(3, 5) == '12'", MATCH),
            "search-from-end": ("$A.alias.lastIndexOf('2', 5) == -1 && $A.alias.indexOf('', 9) == 9", MATCH),
            "search-from-offset": ("$A.ifName.lastIndexOf('rd', 4) + $A.ifName.indexOf('a', 1) == 11", MATCH),
            "split-nothing": ("$A.alias.substring(5).split('').size() == 0", MATCH),
            "no-capacity": ("size(device.capacity) == 0 && size($C) == 0", MATCH),
        },
    ),
    "missing": (
        NVIDIA,
        {
            "name": ("$A.gone == 1", *_NO_KEY),
            "capacity": ("$C.gone.isLessThan(quantity('1'))", *_NO_KEY),
            "name-in-unknown-domain": ("device.attributes['x.io'].gone", *_NO_KEY),
            "has": ("has($A.gone) || has(device.attributes['x.io'].gone) || 'gone' in $A", NO_MATCH),
            "default": ("$A.?gone.orValue(7) == 7 && $A[?'index'].orValue(0) == 3", MATCH),
            "or-true": ("$A.gone || true", MATCH),
            "and-false": ("$A.gone && false", NO_MATCH),
            "or-false": ("$A.gone || false", *_NO_KEY),
            "domain-is-empty": ("device.attributes['x.io'].size() == 0", MATCH),
            "domain-is-not-in": (
                "size(device.attributes['x.io']) > 0 || 'x.io' in device.attributes",
                NO_MATCH,
            ),
            "known-domain-is-in": ("'resource.kubernetes.io' in device.attributes", MATCH),
            "domain-has": ("has(device.attributes.gone)", MATCH),
            "domain-optional": ("device.attributes[?'x.io'].hasValue()", MATCH),
            "domain-computed": ("has(device.attributes[$A.type].index)", NO_MATCH),
            "domain-bound": ("cel.bind(all, device.attributes, size(all['x.io']) == 0)", MATCH),
            "domain-in-list": ("[device.attributes][0]['x.io'].size() == 0", MATCH, "", "device.attributes"),
        },
    ),
    "result": (
        NVIDIA,
        {
            "string": ("$A.type", ERROR, "could not be converted to bool"),
            "version": ("$A.firmware", ERROR, "could not be converted to bool"),
            "wrong-type": ("$A.type > 1", *_NO_OVERLOAD),
            "unequal-types": ("$A.index == '3'", NO_MATCH),
            "division": ("1 / ($A.index - 3) == 1", ERROR, "division by zero"),
            "overflow": ("$A.index + 9223372036854775807 > 0", ERROR, "integer overflow"),
        },
    ),
    "quantity": (
        NVIDIA,
        {
            "equal": ("$C.memory == quantity('40960Mi') && quantity('1000m') == quantity('1')", MATCH),
            "unequal": ("$C.memory == quantity('40G')", NO_MATCH),
            "in": ("$C.memory in [quantity('80Gi'), quantity('40.0Gi')]", MATCH),
            "sums": ("$C.memory.sub(quantity('39Gi')).add(1).asInteger() == 1073741825", MATCH),
            "sign": (
                "sign($C.memory) == 1 && sign(quantity('-1n')) == -1 && sign(quantity('0')) == 0",
                MATCH,
            ),
            "is": ("isQuantity('1e3') && !isQuantity('1GB') && !isQuantity(' 1') && !isQuantity('')", MATCH),
            "integers": ("['1.5k', '1536Mi', '99Ti', '1e3', '0'].all(q, quantity(q).isInteger())", MATCH),
            "spelling": (
                "['1000m', '1.5Gi', '100Ti', '1.0', '10E'].exists(q, quantity(q).isInteger())",
                NO_MATCH,
            ),
            "malformed": ("quantity($A.type) == $C.memory", ERROR),
            "default": ("$C.?gone.orValue(quantity('0')) == quantity('0Gi')", MATCH),
            "size": ("size(dyn($C.memory)) > 0", *_NO_OVERLOAD),
            "against-version": ("$A.driverVersion == $C.memory", *_NO_OVERLOAD),
            "in-lists": ("[$C.memory] == [quantity('40Gi')]", MATCH, "", "comparison of lists"),
        },
    ),
    "version": (
        NVIDIA,
        {
            "parts": (
                "cel.bind(v, $A.driverVersion, [v.major(), v.minor(), v.patch()] == [550, 54, 15])",
                MATCH,
            ),
            "build-is-ignored": ("$A.firmware == semver('1.2.0-rc.2+other')", MATCH),
            "prerelease-is-earlier": ("$A.firmware.isLessThan(semver('1.2.0'))", MATCH),
            "prerelease-numbers": ("$A.firmware.isLessThan(semver('1.2.0-rc.10'))", MATCH),
            "prerelease-words": ("$A.firmware.isGreaterThan(semver('1.2.0-rc.a'))", NO_MATCH),
            "prerelease-length": ("$A.firmware.isGreaterThan(semver('1.2.0-rc'))", MATCH),
            "normalized": ("$A.cudaComputeCapability == semver('v08', true)", MATCH),
            "is": ("['1.0', 'v1.0.0', '01.0.0', '1.0.0-01', '1.0.0+'].exists(v, isSemver(v))", NO_MATCH),
            "is-normalized": ("isSemver('v1.02.00-a', true) && !isSemver('1.0-a', true)", MATCH),
            "malformed": ("semver($A.type).major() == 1", ERROR),
            "equals-string": ("$A.driverVersion == '550.54.15'", *_NO_OVERLOAD),
            "string-equals": ("'550.54.15' == $A.driverVersion", NO_MATCH),
            "differs-from-string": ("$A.driverVersion != '550.54.15'", MATCH),
            "default-equals-string": ("$A.?driverVersion.orValue('') == '550.54.15'", *_NO_OVERLOAD),
            "in-strings": ("$A.driverVersion in [$A.type]", NO_MATCH, "", "among other values"),
            "less": ("$A.firmware < $A.driverVersion", *_NO_OVERLOAD),
            "size": ("$A.firmware.size() > 0", *_NO_OVERLOAD),
            "plus": ("size($A.firmware + $A.firmware) > 0", *_NO_OVERLOAD),
            "as-string": ("string($A.firmware) != ''", *_NO_OVERLOAD),
            "contains": ("$A.firmware.contains($A.firmware)", *_NO_OVERLOAD),
            "starts-with": ("$A.firmware.startsWith($A.firmware)", *_NO_OVERLOAD),
            "formatted": ("'%s'.format([dyn($A.firmware)]) == 'a'", ERROR),
            "method-of-string": ("$A.type.major() == 1", *_NO_OVERLOAD),
            "type": ("type($A.firmware) in [bytes]", NO_MATCH, "", "type()"),
        },
    ),
    "language": (
        NVIDIA,
        {
            "bind": ("cel.bind(gpu, $A, gpu.type == 'gpu' && gpu.index < 4)", MATCH),
            "bind-shadows": ("cel.bind(device, {'driver': 'x'}, device.driver == 'x')", MATCH),
            "unused-bind": ("cel.bind(x, $A.gone, true)", MATCH),
            "type": ("type($A.type) in [string] && type($A.index) in [int]", MATCH),
            "names": ("$A.exists(name, name.startsWith('cuda')) && size($A) == 7", MATCH),
            "every-domain": (
                "device.attributes.exists(d, device.attributes[d].exists(n, n == 'uuid'))",
                MATCH,
            ),
            "filter": ("[1, 2, 3].filter(n, n >= $A.index).map(n, n * 2) == [6]", MATCH),
            "exists-one": ("['A100', 'H100'].exists_one(model, $A.productName.contains(model))", MATCH),
            "words": ("$A.productName.split(' ').exists(word, word == 'NVIDIA')", MATCH),
            "strings": ("' a-b'.replace('-', ' ').trim().upperAscii().charAt(2) == 'B'", MATCH),
            "format": ("'%s-%d%%'.format([string($A.type), int($A.index)]) == 'gpu-3%'", MATCH),
            "computed-pattern": ("'a gpu'.matches($A.type + '$')", MATCH),
            "optionals": ("$A.?gone.or($A.?type).hasValue() && [?$A.?gone, ?$A.?index].size() == 1", MATCH),
            "optional-map": ("$A.?index.optMap(n, n + 1).orValue(0) == 4", MATCH),
            "map": ("{'gpu': 1, 'mig': 2}[$A.type] == 1", MATCH),
            "sets": ("sets.contains([1, 2, 3], [$A.index]) && !sets.intersects(['a'], ['b'])", MATCH),
            "equivalent-sets": ("sets.equivalent([1, 2], [2, 1, 3])", NO_MATCH),
            "lists": (
                "[1, 2].sum() == 3 && [2, 1].min() == 1 && [1, 2].max() == 2 && [1, 2].isSorted()",
                MATCH,
            ),
            "two-variables": ("$A.exists(name, value, name == 'uuid')", MATCH, "", "exists() with two"),
            "find": ("$A.productName.find('[0-9]+') == '100'", MATCH, "", "find()"),
            "list-index": ("[1, 2].indexOf(2) == 1", MATCH, "", "indexOf() of a list"),
            "double-as-string": ("string(1000000.0) == '1e+06'", MATCH, "", "string() of a double"),
        },
    ),
}

CASES = [
    Case(f"{group}-{name}", device, device.spelled_out(expression), *rest)
    for group, (device, rows) in _TABLE.items()
    for name, (expression, *rest) in rows.items()
]
