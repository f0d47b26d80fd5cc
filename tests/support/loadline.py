"""`loadline run` as a subprocess."""

import signal
import ssl
import sys

import urllib3
from prometheus_client.parser import text_string_to_metric_families

LOADLINE = (sys.executable, "-m", "scheduler")


class Loadline:
    def __init__(self, workspace, kubeconfig, *flags, env=None, tls=None, command=None, forker=None):
        """`tls` is the SSL context with which to probe a listener that speaks HTTPS.

        With an `env` or a `command` it starts afresh, whatever the `forker`.
        """
        self.port = workspace.reserve_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self._http = urllib3.PoolManager(retries=False, timeout=30, ssl_context=tls)
        arguments = [f"--listen={self.address}", *map(str, flags)]
        if kubeconfig:
            arguments.insert(0, f"--kubeconfig={kubeconfig}")
        if forker and not (env or command):
            self.process = forker.start("loadline", ["run", *arguments], workspace.folder)
        else:
            self.process = workspace.start("loadline", [*(command or LOADLINE), "run", *arguments], env=env)
        self.pid = self.process.pid

    def request(self, method, path, **options):
        """A urllib3 response: `status`, `data`, `json()`."""
        return self._http.request(method, self.url + path, **options)

    def status(self, path):
        """The HTTP status of a GET, or None if nothing answers."""
        try:
            return self.request("GET", path).status
        except (urllib3.exceptions.HTTPError, ssl.SSLError):
            return None

    def wait_ready(self, timeout=120):
        self.process.wait_for(lambda: self.status("/readyz") == 200, "become ready", timeout)
        return self

    def metrics(self):
        """Every sample, with `name`, `labels` and `value`."""
        families = text_string_to_metric_families(self.request("GET", "/metrics").data.decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, /, **labels):
        """The sum of the samples with this name and these labels."""
        samples = self.metrics()
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def log(self):
        return self.process.log()

    def is_running(self):
        return self.process.popen.poll() is None

    def signal(self, number):
        self.process.popen.send_signal(number)

    def wait(self, timeout=60):
        """Returns the exit status."""
        return self.process.popen.wait(timeout)

    def stop(self, timeout=60):
        """Sends SIGTERM and returns the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self):
        self.process.kill()
