"""Where credentials come from: a kubeconfig, or the pod's service account.

Both sources block, on files and on exec plugins. `credentials` keeps them off the event loop.
"""

import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from scheduler.model.errors import UserError

_REREAD_PERIOD = 60.0


@dataclass(frozen=True)
class Reading:
    """What a source said at one time. `lifetime` is the seconds until it should be asked again."""

    server: str
    tls_server_name: str | None
    proxy_url: str | None
    verify: bool
    authority: str | None
    authorization: str | None = field(repr=False)
    certificate_and_key: str | None = field(repr=False)
    lifetime: float = field(compare=False)

    def ssl_context(self) -> ssl.SSLContext:
        with _explained("cannot load the cluster's certificate authority"):
            context = ssl.create_default_context(cadata=self.authority)
        # Python 3.13 made this the default, and it refuses the authorities of many clusters.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.certificate_and_key:
            with _explained("cannot load the client certificate"), tempfile.NamedTemporaryFile("w") as file:
                file.write(self.certificate_and_key)
                file.flush()
                context.load_cert_chain(file.name)
        return context


class ServiceAccount:
    def __init__(self) -> None:
        file = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
        self.namespace = file.read_text().strip() if file.exists() else "default"

    def read(self) -> Reading:
        with _explained("cannot use the pod's service account"):
            settings = Configuration()
            incluster_config.load_incluster_config(settings, try_refresh_token=False)
            return _reading(settings, None, _REREAD_PERIOD)


class Kubeconfig:
    """Parsed once, so a later `kubectl config use-context` changes nothing. Files it names are reread."""

    def __init__(self, paths: str, context: str | None) -> None:
        self._problem = f"cannot use the kubeconfig {paths}"
        with _explained(self._problem):
            merger = KubeConfigMerger(paths)
            if merger.config is None:
                raise ConfigException("no such file")
            self._config = merger.config
            # The library names an entry by its whole text, secrets included, and quotes that in errors.
            for kind in ("clusters", "contexts", "users"):
                for entry in self._config.value[kind]:
                    entry.name = f"{kind}[name={entry.safe_get('name')}]"
            # As in kubectl, the first file to name a context wins. In the library the last does.
            named = (file.get("current-context") for file in merger.config_files.values())
            self._context = context or next(filter(None, named), None)
            if not self._context:
                raise ConfigException("it has no current context, so choose one with --context")
            chosen = self._entry("context", self._context)
            self.namespace: str = chosen.safe_get("namespace") or "default"
            self._cluster = self._entry("cluster", chosen["cluster"])
            if not self._cluster.safe_get("server"):
                raise ConfigException(f'cluster "{chosen["cluster"]}" has no server')
            self._plugin = None
            if chosen.safe_get("user"):
                self._prepare(self._entry("user", chosen["user"]))

    def _entry(self, kind: str, name: str) -> Any:
        entries = self._config[f"{kind}s"]
        if (entry := entries.get_with_name(name, safe=True)) is None:
            known = ", ".join(str(other["name"]) for other in entries.value) or "none"
            raise ConfigException(f'it has no {kind} "{name}" (its {kind}s: {known})')
        return entry[kind]

    def _prepare(self, user: Any) -> None:
        if user.safe_get("tokenFile"):
            # kubectl prefers the file, and the library the copy that does not rotate.
            user.value.pop("token", None)
        elif user.safe_get("exec") and not user.safe_get("token"):
            # The library would only log a plugin's failure, and carry on without credentials.
            self._plugin = ExecProvider(user["exec"], str(Path(user.path).absolute().parent), self._cluster)
        user.value.pop("exec", None)

    def read(self) -> Reading:
        with _explained(self._problem):
            settings = Configuration()
            KubeConfigLoader(self._config, self._context, config_base_path=None).load_and_set(settings)
            settings.proxy = self._cluster.safe_get("proxy-url")
            if self._plugin is None:
                return _reading(settings, None, _REREAD_PERIOD)
        with _explained(f"the credential plugin {self._plugin.args[0]} failed"):
            status = self._plugin.run()
            issued = None
            if status.get("token"):
                settings.api_key["BearerToken"] = f"Bearer {status['token']}"
            if status.get("clientCertificateData") and status.get("clientKeyData"):
                issued = f"{status['clientCertificateData']}\n{status['clientKeyData']}"
            elif not status.get("token"):
                raise ConfigException("it gave neither a token nor a certificate and key")
            lifetime = float("inf")
            if expiry := status.get("expirationTimestamp"):
                left = datetime.fromisoformat(expiry).timestamp() - time.time()
                lifetime = max(left - _REREAD_PERIOD, left / 2)
            return _reading(settings, issued, lifetime)


def find_source(kubeconfig: str | None, context: str | None) -> Kubeconfig | ServiceAccount:
    """In kubectl's order: the flag, KUBECONFIG, ~/.kube/config, the service account."""
    default = os.path.expanduser("~/.kube/config")
    if paths := kubeconfig or os.environ.get("KUBECONFIG") or (os.path.exists(default) and default):
        return Kubeconfig(paths, context)
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return ServiceAccount()
    raise UserError(f"no kubeconfig: pass --kubeconfig, set KUBECONFIG or create {default}")


def _reading(settings: Any, issued: str | None, lifetime: float) -> Reading:
    authorization = settings.api_key.get("BearerToken")
    if authorization:
        authorization = " ".join(part.strip() for part in authorization.split(" ", 1))
        if not (authorization.isascii() and authorization.isprintable()):
            raise ConfigException("the token has a line break or another character that HTTP does not allow")
    if not issued and settings.cert_file:
        files = filter(None, (settings.cert_file, settings.key_file))
        issued = "\n".join(Path(file).read_text() for file in files)
    return Reading(
        server=settings.host,
        tls_server_name=settings.tls_server_name,
        proxy_url=settings.proxy or None,
        verify=settings.verify_ssl,
        authority=Path(settings.ssl_ca_cert).read_text("ascii", "ignore") if settings.ssl_ca_cert else None,
        authorization=authorization,
        certificate_and_key=issued,
        lifetime=lifetime,
    )


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{problem}: invalid YAML{line}: {error.problem}") from error
    except (ConfigException, OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"{problem}: {' '.join(str(error).split())}") from error
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        # The library does not check the document's shape.
        raise UserError(f"{problem}: a field is missing or has the wrong type ({error})") from error
