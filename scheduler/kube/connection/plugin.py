"""Runs a credential plugin as kubectl does: in the working folder, and with the user's standard error."""

import base64
import os
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from scheduler.kube.connection.kubeconfig import Cluster, Exec
from scheduler.kube.connection.problems import Unusable, explained

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_STANDARD_INPUT = 0


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    kind: Literal["ExecCredential"]
    status: Issued


def run_plugin(plugin: Exec, folder: Path, cluster: Cluster, authority: bytes) -> Issued:
    with explained(f"the credential plugin {plugin.command} failed"):
        interactive = plugin.interactive_mode != "Never" and os.isatty(_STANDARD_INPUT)
        if plugin.interactive_mode == "Always" and not interactive:
            raise Unusable("its interactiveMode is Always, and standard input is not a terminal")
        spec: dict[str, Any] = {"interactive": interactive}
        if plugin.provide_cluster_info:
            spec["cluster"] = _described(cluster, authority)
        question = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
        return _issued(plugin, _output(plugin, folder, msgspec.json.encode(question), interactive))


def _described(cluster: Cluster, authority: bytes) -> dict[str, Any]:
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
    return {name: value for name, value in fields.items() if value} | {"config": config}


def _output(plugin: Exec, folder: Path, question: bytes, interactive: bool) -> bytes:
    # On the caller's PATH, and not on one that the plugin's own `env` sets.
    command = folder / plugin.command if os.sep in plugin.command else shutil.which(plugin.command)
    if not (command and os.path.exists(command)):
        raise Unusable(f"there is no such program. {plugin.install_hint}")
    environment = os.environ | {each.name: each.value for each in plugin.env}
    done = subprocess.run(
        [command, *plugin.args],
        env=environment | {"KUBERNETES_EXEC_INFO": question.decode()},
        stdin=None if interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    if done.returncode:
        raise Unusable(f"it exited with status {done.returncode}")
    return done.stdout


def _issued(plugin: Exec, output: bytes) -> Issued:
    try:
        answer = msgspec.json.decode(output, type=_Answer)
    except msgspec.DecodeError as error:
        raise Unusable(f"it printed no ExecCredential: {error}") from error
    if answer.api_version != plugin.api_version:
        raise Unusable(
            f"it answered in {answer.api_version}, and the kubeconfig asks for {plugin.api_version}"
        )
    issued = answer.status
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise Unusable("it gave only one of a certificate and its key")
    if not (issued.token or issued.client_key_data):
        raise Unusable("it gave neither a token nor a certificate and key")
    return issued
