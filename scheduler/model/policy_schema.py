"""The shape of a SchedulingPolicy, as OpenAPI, and the check of a document against it.

The CRD in manifests/ is this schema with descriptions added, and a test holds the two equal.
"""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from typing import Any

from scheduler.model.policy import MissingLimits, Preemption, Strategy
from scheduler.model.selectors import LABEL_OPERATORS

Schema = Mapping[str, Any]

GROUP = "loadline.dev"
VERSION = "v1alpha1"
KIND = "SchedulingPolicy"
NAME_PATTERN = "^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"
NAME_RULE = "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"

# The API server would drop a misspelt field before Loadline could object to it.
_KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}
_DECIMAL = r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)"
_MAX_SHOWN = 60


def _record(*, required: Collection[str] = (), **properties: Schema) -> Schema:
    schema = {"type": "object", **_KEEP_UNKNOWN, "properties": properties}
    return {**schema, "required": list(required)} if required else schema


def _map(values: Schema) -> Schema:
    return {"type": "object", "maxProperties": 256, "additionalProperties": values}


def _list(items: Schema, *, most: int) -> Schema:
    return {"type": "array", "maxItems": most, "items": items}


def _choice(names: type[StrEnum] | list[str]) -> Schema:
    return {"type": "string", "enum": [str(name) for name in names]}


def _count(*, most: int) -> Schema:
    return {"type": "integer", "minimum": 0, "maximum": most}


_TEXT = {"type": "string"}
_SWITCH = {"type": "boolean"}
_NAME = {"type": "string", "pattern": NAME_PATTERN}
# These two have no type, as int-or-string would refuse `cpu: 0.5`, which a pod may say. The API server
# applies `minimum` to numbers and `pattern` to text. Here, policy_document reads them.
_AMOUNT = {**_KEEP_UNKNOWN, "minimum": 0, "pattern": f"^{_DECIMAL}([eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$"}
_RATIO = {**_KEEP_UNKNOWN, "minimum": 0, "exclusiveMinimum": True, "pattern": f"^{_DECIMAL}$"}
_REQUIREMENT = _record(
    required=["key", "operator"],
    key=_TEXT,
    operator=_choice(sorted(LABEL_OPERATORS)),
    values=_list(_TEXT, most=5000),
)
_SELECTOR = _record(matchLabels=_map(_TEXT), matchExpressions=_list(_REQUIREMENT, most=256))
_POOL = _record(
    name=_NAME,
    nodeSelector=_SELECTOR,
    podsPerCore=_count(most=1_000_000),
    reserved=_map(_AMOUNT),
    maxLimitRatio=_map(_RATIO),
    missingLimits=_choice(MissingLimits),
)
_BUDGET = _record(name=_NAME, namespaceSelector=_SELECTOR, requests=_map(_AMOUNT))
SPEC = _record(
    strategy=_choice(Strategy),
    preemption=_choice(Preemption),
    gangReserveAfterSeconds=_count(most=2**31 - 1),
    limitRiskWeight=_count(most=1_000_000),
    reserveForDaemonSets=_SWITCH,
    requireCPUHardcap=_SWITCH,
    nodePools=_list(_POOL, most=256),
    clusterResources=_map(_AMOUNT),
    budgets=_list(_BUDGET, most=1024),
)
# A `spec` indented one step too far lands in `metadata`, so its keys are checked too.
_METADATA_FIELDS = (
    "annotations", "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers",
    "generateName", "generation", "labels", "managedFields", "name", "namespace", "ownerReferences",
    "resourceVersion", "selfLink", "uid",
)  # fmt: skip
DOCUMENT = _record(
    apiVersion=_choice([f"{GROUP}/{VERSION}"]),
    kind=_choice([KIND]),
    metadata={"type": "object", "properties": {name: {} for name in _METADATA_FIELDS}},
    spec=SPEC,
    status={},
)

_EXPECTED: dict[str, tuple[Any, str]] = {
    "object": (Mapping, "a mapping"),
    "array": (list, "a list"),
    "string": (str, "text"),
    "boolean": (bool, "true or false"),
    "integer": (int, "a whole number"),
}


def shown(value: object) -> str:
    """A value as a message may quote it: short, and on one line."""
    if isinstance(value, Mapping | list):
        return "a mapping" if isinstance(value, Mapping) else "a list"
    if value is None or isinstance(value, bool):
        return "an empty value" if value is None else str(value).lower()
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "..."


def child(path: str, key: object) -> str:
    if isinstance(key, str) and re.fullmatch(r"[-\w]{1,63}", key):
        return f"{path}.{key}" if path else key
    return f"{path}[{shown(key)}]"


def suggestion(wrong: object, right: Collection[str]) -> str | None:
    by_lower_case = {name.lower(): name for name in right}
    nearest = difflib.get_close_matches(str(wrong)[:_MAX_SHOWN].lower(), by_lower_case, n=1)
    return f"did you mean {by_lower_case[nearest[0]]}?" if nearest else None


def conform(value: Any, schema: Schema, path: str, problems: list[str]) -> Any:
    """The part of `value` that has the right shape, or None. What is left out is added to `problems`."""
    if "type" not in schema:
        return value
    if schema["type"] == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if problem := _problem(value, schema):
        problems.append(f"{path or 'the document'}: {problem}")
        return None
    if "properties" in schema:
        return _conform_record(value, schema, path, problems)
    if "items" in schema:
        return [conform(item, schema["items"], f"{path}[{i}]", problems) for i, item in enumerate(value)]
    if values := schema.get("additionalProperties"):
        return {str(key): conform(item, values, child(path, key), problems) for key, item in value.items()}
    return value


def _problem(value: Any, schema: Schema) -> str | None:
    kind, expected = _EXPECTED[schema["type"]]
    if "enum" in schema and value not in schema["enum"]:
        advice = suggestion(shown(value).strip("'"), schema["enum"]) if len(schema["enum"]) > 1 else None
        return f"must be {' or '.join(schema['enum'])}, not {shown(value)}{f'; {advice}' if advice else ''}"
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        needs_quotes = kind is str and not isinstance(value, Mapping | list | None)
        return f"must be {expected}, not {shown(value)}{'; put it in quotes' if needs_quotes else ''}"
    if kind is int and not schema["minimum"] <= value <= schema["maximum"]:
        return f"must be from {schema['minimum']} to {schema['maximum']}, not {shown(value)}"
    if "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        return f"{shown(value)} is not a valid name; {NAME_RULE}"
    if (most := schema.get("maxItems") or schema.get("maxProperties")) and len(value) > most:
        return f"has {len(value)} entries, and the limit is {most}"
    return None


def _conform_record(value: Mapping[Any, Any], schema: Schema, path: str, problems: list[str]) -> Any:
    fields = schema["properties"]
    kept = {}
    for key, item in value.items():
        if key not in fields:
            problems.append(f"{child(path, key)}: unknown field; {_advice(key, fields)}")
        # As in any Kubernetes object, a field with no value is a field left out.
        elif (
            item is not None and (item := conform(item, fields[key], child(path, key), problems)) is not None
        ):
            kept[key] = item
    missing = [key for key in schema.get("required", ()) if value.get(key) is None]
    problems.extend(f"{child(path, key)}: is required" for key in missing)
    return kept


def _advice(unknown: object, fields: Collection[str]) -> str:
    homes = [path for path, name in _field_paths(DOCUMENT, "") if name == unknown]
    if homes:
        return f"it belongs at {' or '.join(homes)}"
    return suggestion(unknown, fields) or f"the fields here are {', '.join(fields)}"


def _field_paths(schema: Schema, path: str) -> Iterator[tuple[str, str]]:
    if "items" in schema:
        yield from _field_paths(schema["items"], f"{path}[]")
    for name, field in schema.get("properties", {}).items():
        yield child(path, name), name
        yield from _field_paths(field, child(path, name))
