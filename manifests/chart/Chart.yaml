apiVersion: v2
name: loadline
description: A resource-aware Kubernetes scheduler
version: 0.1.0
appVersion: 0.1.0
dependencies:
  - name: policy-crd
    version: 0.1.0
    condition: policy.enabled
