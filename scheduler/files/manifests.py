"""Turns documents into checked Kubernetes objects, and counts those that have no bearing on scheduling."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import msgspec

from scheduler.files.checkers import FieldError, Findings, nearest, spell, without_nulls
from scheduler.files.documents import Document
from scheduler.files.schema import SCHEMAS
from scheduler.model.errors import UserError
from scheduler.model.meta import Body

_Struct = TypeVar("_Struct")

_GROUPS = {kind: schema.api_version.rpartition("/")[0] for kind, schema in SCHEMAS.items()}
_TYPE_NAME = re.compile(r"[A-Za-z0-9./-]+")
_ITEM = ", item "
_LISTS = frozenset(f"{kind}List" for kind in ["", *SCHEMAS])


class Manifest(NamedTuple):
    where: str
    kind: str
    namespace: str
    name: str
    body: Body
    # An API server wrote it, so it has been through defaulting and admission.
    stored: bool

    def __str__(self) -> str:
        return f"{self.where}: {self.kind} {self.name}"

    @property
    def document(self) -> str:
        """The same for all the items of one List."""
        return self.where.partition(_ITEM)[0]


@dataclass
class Manifests:
    objects: list[Manifest] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


def read_manifests(documents: Iterable[Document], namespace: str) -> Manifests:
    """In file order. A namespaced object that names no namespace gets `namespace`."""
    found = Manifests()
    seen: dict[tuple[str, str, str], Manifest] = {}
    for document in documents:
        for where, body in _unlisted(document.where, document.value, {}):
            if not _is_read(where, body):
                found.skipped[body["kind"]] += 1
                continue
            manifest = _checked(where, body, namespace, found)
            first = seen.setdefault((manifest.kind, manifest.namespace, manifest.name), manifest)
            if first is manifest:
                found.objects.append(manifest)
            elif first.body != manifest.body:
                raise UserError(f"{manifest}: differs from the one of the same name at {first.where}")
            else:
                found.warnings.append(f"{manifest}: repeats the one at {first.where}, and counts once")
    return found


def decoded(body: Any, struct: type[_Struct], source: object) -> _Struct:
    try:
        return msgspec.convert(body, struct)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"{source}: {error}") from error


def tidied(stored: Body) -> Body:
    """An object straight from an API server needs no check, only the form that checked ones have."""
    stored.get("metadata", {}).pop("managedFields", None)
    tidy: Body = without_nulls(stored)
    return tidy


def _unlisted(where: str, value: Any, implied: Body) -> Iterator[tuple[str, Body]]:
    if isinstance(value, list):
        items, implied = value, {}
    elif not isinstance(value, dict):
        raise UserError(f"{where}: expected a Kubernetes object, found {str(value)[:40]!r}")
    elif str(value.get("kind")) in _LISTS:
        items = _items(where, value)
        # The API server's own lists, such as PodList, leave the kind off their items.
        kind = value["kind"].removesuffix("List")
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
    else:
        yield where, implied | value if implied else value
        return
    for index, item in enumerate(items):
        if item is not None:
            yield from _unlisted(f"{where}{_ITEM}{index + 1}", item, implied)


def _items(where: str, listed: Body) -> list[Any]:
    if strays := sorted(listed.keys() - {"apiVersion", "kind", "metadata", "items"}):
        raise UserError(f"{where}: {strays[0]}: a List holds only items. Check the indentation")
    items = listed.get("items") or []
    if not isinstance(items, list):
        raise UserError(f"{where}: items: expected a list. Check the indentation and the dashes")
    return items


def _is_read(where: str, body: Body) -> bool:
    """Whether the kind bears on scheduling. A slip in `kind` or `apiVersion` must not hide a workload."""
    for name in ("kind", "apiVersion"):
        if not isinstance(body.get(name), str) or not body[name]:
            match = nearest(name, body.keys() - {name})
            hint = f"Is {match!r} meant to be it?" if match else "Check the indentation and the --- lines."
            raise UserError(f"{where}: {name}: is missing, so this is not a Kubernetes object. {hint}")
    kind, api_version = body["kind"], body["apiVersion"]
    if kind in SCHEMAS and api_version == SCHEMAS[kind].api_version:
        return True
    group = api_version.rpartition("/")[0]
    # A custom resource's group has a dot. Its kind may be a namesake, such as Volcano's Job.
    rivals = [each for each in SCHEMAS if "." not in group or group == _GROUPS[each]]
    if kind in rivals:
        raise UserError(
            f"{where}: apiVersion: a {kind} is {SCHEMAS[kind].api_version}, not {api_version[:60]}"
        )
    if "items" in body and "." not in group and not kind.endswith("List"):
        rivals.append("List")
    if match := nearest(kind, (each for each in rivals if abs(len(each) - len(kind)) <= 2)):
        raise UserError(f"{where}: kind: {kind[:60]!r} is unknown. Did you mean {match}?")
    for name in ("kind", "apiVersion"):
        if not _TYPE_NAME.fullmatch(body[name]):
            raise UserError(f"{where}: {name}: {body[name][:60]!a} holds a character that none can have")
    return False


def _checked(where: str, body: Body, namespace: str, found: Manifests) -> Manifest:
    kind, schema = body["kind"], SCHEMAS[body["kind"]]
    written = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    findings = Findings(stored="uid" in written and "resourceVersion" in written)
    title = (
        f"{where}: {kind} {str(written.get('name') or written.get('generateName') or 'with no name')[:253]}"
    )
    try:
        body = schema.checker(body, None, findings)
    except FieldError as error:
        raise UserError(f"{title}: {error}") from error
    found.warnings += (f"{title}: {spell(path)}: {advice}" for path, advice in findings.warnings)

    metadata = body["metadata"]
    if not metadata.get("name"):
        if not metadata.get("generateName"):
            raise UserError(f"{title}: metadata.name: is missing. If it is there, check its indentation")
        metadata["name"] = f"{metadata['generateName']}{len(found.objects):05}"
    namespace = metadata.pop("namespace", "") or namespace
    if schema.namespaced:
        metadata["namespace"] = namespace
    return Manifest(where, kind, metadata.get("namespace", ""), metadata["name"], body, findings.stored)
