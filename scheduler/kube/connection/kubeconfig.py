"""The kubeconfig format, and the context that several files add up to."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import field

from scheduler.files.yaml_values import Unreadable, read_yaml
from scheduler.kube.connection.problems import Unusable, explained

MAX_BYTES = 32 * 2**20
_KINDS = ("cluster", "context", "user")
_Settings = TypeVar("_Settings")
_Written = tuple[list[dict[str, Any]], Path]
"""One file's entries of one name, and its folder."""


class Extension(msgspec.Struct):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, str] = {}


class User(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    """Every field bears on identity: with `as` misspelt and ignored, the base user's full rights apply."""

    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(name="tokenFile", default="")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: str = field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    extensions: list[Extension] = []


_IDENTITY_FIELDS = set(User.__struct_encode_fields__) - {"extensions"}


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Outline(msgspec.Struct, rename="kebab"):
    """Only the entries that are used are checked further."""

    current_context: str = ""
    clusters: list[dict[str, Any]] = []
    contexts: list[dict[str, Any]] = []
    users: list[dict[str, Any]] = []


class Entry(msgspec.Struct, Generic[_Settings]):
    settings: _Settings
    folder: Path
    """That of its own file, where relative paths start."""
    name: str = ""

    def content(self, data: str, path: str) -> bytes:
        """Of a pair of fields such as `client-key-data` and `client-key`."""
        if data:
            return base64.b64decode(data)
        return (self.folder / path).read_bytes() if path else b""


class Chosen(NamedTuple):
    cluster: Entry[Cluster]
    user: Entry[User]
    namespace: str


class Kubeconfig:
    """The first file to give a name, or the current context, wins. A missing or empty one adds nothing."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._current = ""
        self._entries: dict[str, dict[str, _Written]] = {kind: {} for kind in _KINDS}
        for file in files:
            with explained(f"cannot use the kubeconfig {file}"):
                if os.path.exists(file):
                    self._add(_outline(file), file.absolute().parent)

    @property
    def is_empty(self) -> bool:
        return not (self._current or any(self._entries.values()))

    def choose(self, context: str | None) -> Chosen:
        if not (context := context or self._current):
            raise Unusable("it has no current context, so choose one with --context")
        chosen = self._entry("context", context, _Context).settings
        cluster = self._entry("cluster", chosen.cluster, Cluster)
        if not cluster.settings.server:
            raise Unusable(f'cluster "{chosen.cluster}" has no server')
        user = self.user(chosen.user) if chosen.user else Entry(User(), Path())
        return Chosen(cluster, user, chosen.namespace or "default")

    def user(self, name: str) -> Entry[User]:
        return self._entry("user", name, User)

    def _add(self, outline: _Outline, folder: Path) -> None:
        self._current = self._current or outline.current_context
        for kind in _KINDS:
            named: dict[str, _Written] = {}
            for entry in getattr(outline, f"{kind}s"):
                named.setdefault(str(entry.get("name", "")), ([], folder))[0].append(entry)
            self._entries[kind] = named | self._entries[kind]

    def _entry(self, kind: str, name: str, struct: type[_Settings]) -> Entry[_Settings]:
        if name not in self._entries[kind]:
            known = ", ".join(self._entries[kind]) or "none"
            raise Unusable(f'it has no {kind} "{name}" (its {kind}s: {known})')
        (entry, *repeats), folder = self._entries[kind][name]
        if repeats:
            raise Unusable(f'it has two {kind}s named "{name}"')
        inner = entry.get(kind) if kind != "user" and isinstance(entry.get(kind), dict) else ()
        if stray := sorted({*entry, *(inner or ())} & _IDENTITY_FIELDS):
            raise Unusable(f'{kind} "{name}" has `{stray[0]}`, which counts only inside `user`')
        try:
            return Entry(msgspec.convert(entry.get(kind, {}), struct), folder, name)
        except msgspec.ValidationError as error:
            raise Unusable(f'{kind} "{name}": {error}') from error


def _outline(file: Path) -> _Outline:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Unusable(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        document = next((value for _, value, _ in read_yaml(content)), None)
    except Unreadable as error:
        raise Unusable(f"line {error.line}: {error.problem}") from error
    return msgspec.convert(_without_nulls(document or {}), _Outline)


def _without_nulls(value: Any) -> Any:
    """kubectl writes `null` for what is unset. An extension is its owner's, and stays as it is."""
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    if isinstance(value, dict):
        return {
            key: each if key == "extension" else _without_nulls(each)
            for key, each in value.items()
            if each is not None
        }
    return value
