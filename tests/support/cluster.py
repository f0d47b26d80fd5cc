"""What tests do to a control plane: the sandbox's client, with readers and kubectl."""

import subprocess

from scheduler.sandbox.api import Api, ApiError
from scheduler.sandbox.binaries import program
from tests.support.waiting import wait_until


class Cluster(Api):
    def __init__(self, plane):
        super().__init__(plane.url, plane.token, plane.ca_file)
        self.plane = plane
        self.kubeconfig = plane.kubeconfig

    def kubectl(self, *arguments, stdin=None, check=True):
        """Returns the finished process, with `stdout` and `stderr` as text."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.plane.folder / 'kubectl-cache'}"]
        command = [program("kubectl"), *flags, *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert not check or result.returncode == 0, result.stderr
        return result

    def find(self, kind, name, namespace="default"):
        """The object, or None."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def install_crd(self, definition):
        self.apply(definition)
        wait_until(lambda: self._serves(definition["spec"]["names"]["plural"]), "the CRD to be served")

    def _serves(self, kind):
        try:
            self.list(kind)
        except ApiError:
            return False
        return True

    def service_account_token(self, name, namespace="default"):
        """A token for a ServiceAccount that exists."""
        path = self.path("serviceaccounts", f"{name}/token", namespace)
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def bind(self, pod, node, namespace="default"):
        binding = {"metadata": {"name": pod}, "target": {"name": node}}
        self.send("POST", self.path("pods", f"{pod}/binding", namespace), binding)

    def node_of(self, pod, namespace="default"):
        return self.get("pods", pod, namespace)["spec"].get("nodeName")

    def placements(self, namespace=None):
        """Each pod's name, with its node or None."""
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in self.list("pods", namespace)}

    def condition(self, pod, namespace="default", type="PodScheduled"):
        conditions = self.get("pods", pod, namespace)["status"].get("conditions", [])
        return next((condition for condition in conditions if condition["type"] == type), None)

    def events(self, name=None, reason=None, namespace=None):
        """Events in their core/v1 form, where the text is `message`."""
        terms = {"involvedObject.name": name, "reason": reason}
        selector = ",".join(f"{field}={value}" for field, value in terms.items() if value)
        return self.list("events", namespace, fieldSelector=selector)

    def wait_bound(self, pod, namespace="default", *, timeout=60):
        """Returns the pod's node."""
        return wait_until(
            lambda: self.node_of(pod, namespace),
            lambda: f"{pod} to be bound (its condition: {self.condition(pod, namespace)})",
            timeout=timeout,
        )

    def wait_unschedulable(self, pod, namespace="default", *, containing="", timeout=60):
        """Returns the message of the pod's false PodScheduled condition."""

        def message():
            node = self.node_of(pod, namespace)
            assert not node, f"{pod} was bound to {node}"
            condition = self.condition(pod, namespace) or {}
            text = condition.get("message", "")
            return condition.get("status") == "False" and containing in text and text

        return wait_until(
            message,
            lambda: f"{pod} to wait with {containing!r} (its condition: {self.condition(pod, namespace)})",
            timeout=timeout,
        )
