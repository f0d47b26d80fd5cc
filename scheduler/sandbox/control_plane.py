"""A real etcd and kube-apiserver on 127.0.0.1, and on request kube-scheduler and controllers."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from scheduler.model.meta import Body
from scheduler.sandbox import keys
from scheduler.sandbox.api import Api, ApiError, Unreachable
from scheduler.sandbox.binaries import program
from scheduler.sandbox.workspace import Process, Workspace

_UNLIMITED_RATE = 5000


class ControlPlane:
    """A context manager. `etcd_data` is a folder from `save_etcd_data`, which is copied, not changed."""

    def __init__(self, *, etcd_data: Path | None = None, apiserver_flags: Sequence[str] = ()) -> None:
        self._etcd_data = etcd_data
        self._apiserver_flags = apiserver_flags
        self.token = secrets.token_hex(16)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.workspace = stack.enter_context(Workspace())
            self.folder = self.workspace.folder
            self.port = self.workspace.reserve_port()
            self.url = f"https://127.0.0.1:{self.port}"
            self.ca_file = self.folder / "serving.crt"
            self.key_file = self.folder / "serving.key"
            keys.write_serving_certificate(self.ca_file, self.key_file)
            keys.write_key(self.folder / "service-accounts.key")
            (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
            self.kubeconfig = self.write_kubeconfig(path=self.folder / "kubeconfig")
            self.api = Api(self.url, self.token, self.ca_file)
            stack.callback(self.api.close)
            self._start_etcd()
            self.start_apiserver()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def write_kubeconfig(self, *, server: str = "", token: str = "", path: Path | None = None) -> Path:
        """A kubeconfig for the administrator, or for another token or address."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token or self.token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        }
        return self._write(config, path)

    def _write(self, document: Body, path: Path | None = None) -> Path:
        path = path or Path(tempfile.mkdtemp(dir=self.folder), "config.json")
        path.write_text(json.dumps(document, indent=2))
        return path

    def _start_etcd(self) -> None:
        if self._etcd_data:
            shutil.copytree(self._etcd_data, self.folder / "etcd")
        self.etcd_url = f"http://127.0.0.1:{self.workspace.reserve_port()}"
        peer_url = f"http://127.0.0.1:{self.workspace.reserve_port()}"
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            # A lone member still waits out an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            f"--quota-backend-bytes={8 << 30}",
        ]
        self.etcd = self.workspace.start("etcd", [program("etcd"), *flags])
        self.etcd.wait_for(lambda: "serving insecure client requests" in self.etcd.log(), "serve")

    def start_apiserver(self, *, wait: bool = True) -> None:
        """Starts kube-apiserver, after `kill_apiserver` on the same port and with the same data."""
        flags = [
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.ca_file}",
            f"--tls-private-key-file={self.key_file}",
            "--endpoint-reconciler-type=none",
            # The server dials a webhook's Service, which must not lead beyond this machine.
            "--service-cluster-ip-range=127.77.0.0/16",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder / 'service-accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'service-accounts.key'}",
            # Both wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--allow-privileged",
            *self._apiserver_flags,
        ]
        self.apiserver = self.workspace.start("kube-apiserver", [program("kube-apiserver"), *flags])
        if wait:
            self.apiserver.wait_for(self.is_ready, "become ready", timeout=300)

    def is_ready(self) -> bool:
        try:
            self.api.send("GET", "/readyz")
            # The server makes these in the background, after it reports ready.
            for namespace in ("default", "kube-system", "kube-public", "kube-node-lease"):
                self.api.send("GET", f"/api/v1/namespaces/{namespace}")
        except (ApiError, Unreachable):
            return False
        return True

    def kill_apiserver(self) -> None:
        self.apiserver.kill()

    def restart_apiserver(self) -> None:
        self.kill_apiserver()
        self.start_apiserver()

    def save_etcd_data(self, destination: Path) -> None:
        """Stops the control plane for good and moves its data to `destination`."""
        self.kill_apiserver()
        self.etcd.popen.terminate()
        self.etcd.popen.wait()
        shutil.move(self.folder / "etcd", destination)

    def start_kube_scheduler(
        self, config: Body | None = None, *, flags: Sequence[str] = (), log_file: Path | None = None
    ) -> Process:
        """`config` holds KubeSchedulerConfiguration fields. By default there is no rate limit or Lease."""
        config = config or {}
        connection = {"kubeconfig": str(self.kubeconfig), "qps": _UNLIMITED_RATE, "burst": _UNLIMITED_RATE}
        config_file = self._write(
            {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                "leaderElection": {"leaderElect": False},
                **config,
                "clientConnection": connection | config.get("clientConnection", {}),
            }
        )
        command = [str(program("kube-scheduler")), f"--config={config_file}", "--secure-port=0", *flags]
        return self.workspace.start("kube-scheduler", command, log_file=log_file)

    def start_controller_manager(self, *controllers: str, flags: Sequence[str] = ()) -> Process:
        """Only the named controllers run: the node lifecycle one would taint nodes that have no kubelet."""
        command = [
            str(program("kube-controller-manager")),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--kube-api-qps={_UNLIMITED_RATE}",
            f"--kube-api-burst={_UNLIMITED_RATE}",
            f"--flex-volume-plugin-dir={self.folder / 'volume-plugins'}",
            *flags,
        ]
        return self.workspace.start("kube-controller-manager", command)
