# Loadline as kube-scheduler's extender, over mutual TLS. It needs the Secret loadline-tls, with tls.crt,
# tls.key and ca.crt, and kube-scheduler needs kube-scheduler-config.yaml. See docs/extender.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - service.yaml
patches:
  - path: deployment-patch.yaml
    target:
      kind: Deployment
      name: loadline
