# Loadline as a second scheduler. See docs/install.md for the other folders here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
