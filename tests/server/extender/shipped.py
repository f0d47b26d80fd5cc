"""The overlay's flags and the shipped KubeSchedulerConfiguration, with only paths and addresses changed."""

import json
from functools import cache

from tests.deploy.installation import NAMESPACE, kustomized, read


@cache
def _arguments():
    [container] = kustomized("extender")["Deployment/loadline"]["spec"]["template"]["spec"]["containers"]
    [mount] = container["volumeMounts"]
    return container["args"], mount["mountPath"]


def overlay_flags(secret_folder):
    arguments, mount = _arguments()
    return [
        each.replace(mount, str(secret_folder)).replace("$(POD_NAMESPACE)", NAMESPACE)
        for each in arguments
        if "$(POD_IP)" not in each
    ]


def scheduler_config(authority, replica, **changes):
    [config] = read("extender/kube-scheduler-config.yaml")
    text = json.dumps(config).replace("/etc/kubernetes/pki/loadline", str(authority.folder))
    config = json.loads(text.replace("192.0.2.1:8888", replica.address))
    del config["clientConnection"]["kubeconfig"]
    config["extenders"][0] |= changes
    return config
