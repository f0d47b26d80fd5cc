"""Where credentials come from: a kubeconfig, or the pod's service account.

Reading blocks, on files and on plugins. `credentials` keeps it off the event loop.
"""

import base64
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
from yarl import URL

from scheduler.kube.connection.impersonation import impersonation
from scheduler.kube.connection.kubeconfig import Chosen, Cluster, Entry, Kubeconfig, User
from scheduler.kube.connection.plugin import Issued, run_plugin
from scheduler.kube.connection.problems import Unusable, explained
from scheduler.kube.connection.proxies import proxy_for
from scheduler.kube.connection.target import Target
from scheduler.kube.connection.tls import ClientTls
from scheduler.kube.loopback import is_loopback
from scheduler.model.errors import UserError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_PERIOD = 60.0
# A longer one may be a whole kubeconfig in base64, with its secrets.
_LONGEST_QUOTED_PATH = 250


@dataclass(frozen=True)
class Reading:
    """What a source said at one time. `lifetime` is the seconds until it should be asked again."""

    tls: ClientTls
    authorization: str | None = field(default=None, repr=False)
    lifetime: float = field(default=_REREAD_PERIOD, compare=False)


class _Claims(msgspec.Struct):
    exp: float = float("inf")


class Source:
    """The context is chosen once, so a later `kubectl config use-context` changes nothing.

    The files that it names are read again each time.
    """

    def __init__(self, problem: str, chosen: Chosen, target: Target, files: Sequence[Path] = ()) -> None:
        self._problem, self._files = problem, files
        self._cluster, self._user, self.namespace = chosen
        self.cluster = self._cluster.settings
        self.server = _address(self.cluster.server)
        self.proxy = proxy_for(self.server, self.cluster.proxy_url)
        _check_unambiguous(self._user.settings)
        with explained("cannot impersonate"):
            self.impersonation = impersonation(self._user.settings, target)

    def read(self) -> Reading:
        cluster, user = self.cluster, self._user.settings
        with explained(self._problem):
            authority = self._cluster.content(
                cluster.certificate_authority_data, cluster.certificate_authority
            )
            tls = ClientTls(not cluster.insecure_skip_tls_verify, authority)
            # Anyone on the way could read them.
            if self.server.scheme == "http" and (self.proxy or not is_loopback(self.server.host or "")):
                return Reading(tls)
            if certificate := self._user.content(user.client_certificate_data, user.client_certificate):
                if not (key := self._user.content(user.client_key_data, user.client_key)):
                    raise Unusable("the client certificate has no client-key or client-key-data")
                tls = replace(tls, certificate=certificate, key=key)
            authorization = self._authorization()
            if authorization or certificate or user.exec is None:
                return Reading(tls, authorization)
            return _reading_of(run_plugin(user.exec, self._user.folder, cluster, authority), tls)

    def _authorization(self) -> str | None:
        user = self._user.settings
        if user.token_file:
            file = self._user.folder / user.token_file
            if not user.token or (file.exists() and file.read_bytes().strip()):
                return _bearer(file.read_text("utf-8-sig", "replace"))
        if user.token:
            return _bearer(user.token)
        if user.username:
            return f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
        if user.auth_provider is None:
            return None
        # kubectl renews it in the kubeconfig. To do so here would spend kubectl's refresh token.
        if token := _id_token(user) or _id_token(Kubeconfig(self._files).user(self._user.name).settings):
            return _bearer(token)
        raise Unusable("its id-token is missing or has expired. Any call by kubectl renews it")


def find_source(target: Target) -> Source:
    """In kubectl's order: the flag, KUBECONFIG, ~/.kube/config, the service account."""
    default = os.path.expanduser("~/.kube/config")
    named = target.kubeconfig or os.environ.get("KUBECONFIG")
    paths = [target.kubeconfig] if target.kubeconfig else (named or default).split(os.pathsep)
    files = [Path(path) for path in paths if path]
    problem = f"cannot use the kubeconfig {named or default}"
    if not (kubeconfig := Kubeconfig(files)).is_empty:
        with explained(problem):
            return Source(problem, kubeconfig.choose(target.context), target, files)
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not (target.kubeconfig or target.context):
        with explained(problem := "cannot use the pod's service account"):
            return Source(problem, _service_account(), target)
    if named and (len(named) > _LONGEST_QUOTED_PATH or "\n" in named or "{" in named):
        raise UserError(
            "there is no such kubeconfig. KUBECONFIG and --kubeconfig take a path, not a file's text"
        )
    if any(map(os.path.exists, files)):
        raise UserError(f"{problem}: it is empty")
    if named:
        raise UserError(f"{problem}: no such file")
    raise UserError(f"no kubeconfig: pass --kubeconfig, set KUBECONFIG or create {default}")


def _service_account() -> Chosen:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    server = URL.build(scheme="https", host=host, port=int(port))
    namespace = SERVICE_ACCOUNT / "namespace"
    return Chosen(
        Entry(Cluster(str(server), certificate_authority="ca.crt"), SERVICE_ACCOUNT),
        Entry(User(token_file="token"), SERVICE_ACCOUNT),
        namespace.read_text().strip() if namespace.exists() else "default",
    )


def _address(text: str) -> URL:
    if "@" in text:
        raise Unusable("the server's address holds an @. A name and password belong to the user's entry")
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url.with_query(None).with_fragment(None)
    raise Unusable("the server must be an http:// or https:// address")


def _check_unambiguous(user: User) -> None:
    if (user.token or user.token_file) and user.username:
        raise Unusable("the user has both a token and a username")
    if user.password and not user.username:
        raise Unusable("the user has a password and no username")
    if user.exec and user.auth_provider:
        raise Unusable("the user has both exec and auth-provider")


def _id_token(user: User) -> str:
    """Empty once it has expired."""
    if user.auth_provider is None or user.auth_provider.name != "oidc":
        raise Unusable("the only auth-provider that is supported is oidc: use a credential plugin")
    token, claims = user.auth_provider.config.get("id-token", ""), _Claims()
    with suppress(ValueError, IndexError):
        claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims)
    return token if claims.exp > time.time() else ""


def _bearer(token: str) -> str:
    if not (token := token.strip()):
        raise Unusable("the token is empty")
    if not (token.isascii() and token.isprintable()):
        raise Unusable("the token has a line break or another character that HTTP does not allow")
    return f"Bearer {token}"


def _reading_of(issued: Issued, tls: ClientTls) -> Reading:
    if issued.client_certificate_data and issued.client_key_data:
        tls = replace(
            tls, certificate=issued.client_certificate_data.encode(), key=issued.client_key_data.encode()
        )
    lifetime = float("inf")
    if issued.expiration_timestamp:
        left = issued.expiration_timestamp.timestamp() - time.time()
        lifetime = max(left - _REREAD_PERIOD, left / 2)
    return Reading(tls, _bearer(issued.token) if issued.token else None, lifetime)
