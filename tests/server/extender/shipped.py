"""The overlay's flags and the shipped KubeSchedulerConfiguration, with only paths and addresses changed."""

import json

from tests.deploy.installation import read, shipped_container, shipped_flags


def overlay_flags(secret_folder):
    [mount] = shipped_container("extender")["volumeMounts"]
    return [each.replace(mount["mountPath"], str(secret_folder)) for each in shipped_flags("extender")]


def scheduler_config(authority, replica, **changes):
    [config] = read("extender/kube-scheduler-config.yaml")
    text = json.dumps(config).replace("/etc/kubernetes/pki/loadline", str(authority.folder))
    config = json.loads(text.replace("192.0.2.1:8888", replica.address))
    del config["clientConnection"]["kubeconfig"]
    config["extenders"][0] |= changes
    return config
