"""Turns documents into checked Kubernetes objects, and sets aside those that are not read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from scheduler.files.checkers import FieldError, Findings, nearest, spell, without_nulls
from scheduler.files.custom.kinds import custom_kind, misspelt_kind, read_parts
from scheduler.files.custom.lookalikes import why_it_matters
from scheduler.files.documents import Document
from scheduler.files.repeats import Repeats, hides_an_object, is_read
from scheduler.files.schema import CUSTOM_SCHEMA, SCHEMAS
from scheduler.model.errors import UserError
from scheduler.model.meta import Body
from scheduler.model.not_counted import NotCounted

_Struct = TypeVar("_Struct")
Identity = tuple[str, str, str]
"""A kind, a namespace and a name."""

_GROUPS = {kind: schema.api_version.rpartition("/")[0] for kind, schema in SCHEMAS.items()}
_TYPE_NAME = re.compile(r"[A-Za-z0-9./-]+")
_ITEM = ", item "
_NOT_AT_INSTALL = frozenset(
    {"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure"}
)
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
    def identity(self) -> Identity:
        return self.kind, self.namespace, self.name

    def not_counted(self, why: str) -> NotCounted:
        return NotCounted(*self.identity, why)

    @property
    def document(self) -> str:
        """The same for all the items of one List."""
        return self.where.partition(_ITEM)[0]


@dataclass
class Manifests:
    objects: list[Manifest] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    unknown: list[tuple[Manifest, str]] = field(default_factory=list)
    """Objects of other kinds that could change a plan, each with why."""
    superseded: list[Manifest] = field(default_factory=list)
    """Saved objects whose place a written one takes, as it would the cluster's."""
    hooks: list[Manifest] = field(default_factory=list)
    """Helm creates these only for a test, a rollback or a deletion."""


def read_manifests(documents: Iterable[Document], namespace: str) -> Manifests:
    """In file order. A namespaced object that names no namespace gets `namespace`."""
    found = Manifests()
    seen: dict[Identity, Manifest] = {}
    for document in documents:
        repeats = Repeats(document)
        repeats.refuse(document.value, hides_an_object)
        for where, body in _unlisted(document.where, document.value, {}):
            if (kind := _kind_read(where, body)) is None:
                repeats.refuse(body, hides_an_object)
                _set_aside(where, body, namespace, found)
                continue
            manifest, findings = _checked(where, kind, body, namespace, found)
            repeats.refuse(body, partial(is_read, kind, findings))
            if _is_idle_hook(manifest):
                found.hooks.append(manifest)
            elif (first := seen.setdefault(manifest.identity, manifest)) is manifest:
                found.objects.append(manifest)
            elif first.stored and not manifest.stored:
                found.superseded.append(first)
                found.objects.append(manifest)
                seen[manifest.identity] = manifest
            elif manifest.stored and not first.stored:
                found.superseded.append(manifest)
            elif first.body != manifest.body:
                raise UserError(f"{manifest}: differs from the one of the same name at {first.where}")
            else:
                found.warnings.append(f"{manifest}: repeats the one at {first.where}, and counts once")
        found.warnings += repeats.warnings(document.value)
    found.objects = [each for each in found.objects if seen[each.identity] is each]
    return found


def holds_an_object(documents: Iterable[Document]) -> bool:
    return any(True for each in documents for _ in _unlisted(each.where, each.value, {}))


def stored_manifest(kind: str, body: Body) -> Manifest:
    metadata = body["metadata"]
    return Manifest("the cluster", kind, metadata.get("namespace", ""), metadata["name"], body, stored=True)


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
        if implied:
            value.update(implied | value)
        yield where, value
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


def _kind_read(where: str, body: Body) -> str | None:
    """None if it is not read. A slip in `kind` or `apiVersion` must not hide a workload."""
    for name in ("kind", "apiVersion"):
        if not isinstance(body.get(name), str) or not body[name]:
            match = nearest(name, body.keys() - {name})
            hint = f"Is {match!r} meant to be it?" if match else "Check the indentation and the --- lines."
            raise UserError(f"{where}: {name}: is missing, so this is not a Kubernetes object. {hint}")
    kind, api_version = body["kind"], body["apiVersion"]
    if kind in SCHEMAS and api_version in (SCHEMAS[kind].api_version, *SCHEMAS[kind].alike_versions):
        return str(kind)
    if custom := custom_kind(api_version, kind):
        return custom
    group = api_version.rpartition("/")[0]
    if group == "kustomize.config.k8s.io":
        raise UserError(f"{where}: this is a kustomization. To render it, pass its folder to -k")
    # A custom resource's group has a dot. Its kind may be a namesake, such as OpenKruise's StatefulSet.
    rivals = [each for each in SCHEMAS if "." not in group or group == _GROUPS[each]]
    if kind in rivals:
        raise UserError(
            f"{where}: apiVersion: a {kind} is {SCHEMAS[kind].api_version}, not {api_version[:60]}"
        )
    if "items" in body and "." not in group and not kind.endswith("List"):
        rivals.append("List")
    alike = (each for each in rivals if abs(len(each) - len(kind)) <= 2)
    if match := misspelt_kind(api_version, kind) or nearest(kind, alike):
        raise UserError(f"{where}: kind: {kind[:60]!r} is unknown. Did you mean {match}?")
    for name in ("kind", "apiVersion"):
        if not _TYPE_NAME.fullmatch(body[name]):
            raise UserError(f"{where}: {name}: {body[name][:60]!a} holds a character that none can have")
    return None


def _set_aside(where: str, body: Body, namespace: str, found: Manifests) -> None:
    if not (why := why_it_matters(body)):
        found.skipped[body["kind"]] += 1
        return
    written = _written_metadata(body)
    manifest = Manifest(
        where,
        body["kind"],
        str(written.get("namespace") or namespace),
        _name(written),
        body,
        _is_stored(written),
    )
    found.unknown.append((manifest, why))


def _written_metadata(body: Body) -> Body:
    return body["metadata"] if isinstance(body.get("metadata"), dict) else {}


def _name(written: Body) -> str:
    return str(written.get("name") or written.get("generateName") or "with no name")[:253]


def _is_stored(written: Body) -> bool:
    return "uid" in written and "resourceVersion" in written


def _checked(
    where: str, kind: str, body: Body, namespace: str, found: Manifests
) -> tuple[Manifest, Findings]:
    schema, written = SCHEMAS.get(kind, CUSTOM_SCHEMA), _written_metadata(body)
    findings, title = Findings(_is_stored(written)), f"{where}: {kind} {_name(written)}"
    try:
        body = schema.checker(body, None, findings)
        metadata = body["metadata"]
        if not metadata.get("name"):
            if not metadata.get("generateName"):
                raise FieldError(
                    ((None, "metadata"), "name"), "is missing. If it is there, check its indentation"
                )
            metadata["name"] = f"{metadata['generateName']}{len(found.objects):05}"
        if schema is CUSTOM_SCHEMA:
            read_parts(kind, body, findings)
    except FieldError as error:
        raise UserError(f"{title}: {error}") from error
    if findings.warnings:
        found.warnings += (
            f"{title}: {spell(path)}: {advice}" for path, advice in dict.fromkeys(findings.warnings)
        )
    namespace = metadata.pop("namespace", "") or namespace
    if schema.namespaced:
        metadata["namespace"] = namespace
    return Manifest(
        where, kind, metadata.get("namespace", ""), metadata["name"], body, findings.stored
    ), findings


def _is_idle_hook(manifest: Manifest) -> bool:
    hooks = manifest.body["metadata"].get("annotations", {}).get("helm.sh/hook")
    return (
        bool(hooks) and not manifest.stored and {each.strip() for each in hooks.split(",")} <= _NOT_AT_INSTALL
    )
