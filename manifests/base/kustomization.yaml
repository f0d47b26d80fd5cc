apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - policy-crd.yaml
  - cluster-role.yaml
  - service-account.yaml
  - flow-schema.yaml
  - priority-class.yaml
  - guard-account.yaml
  - guard.yaml
  - deployment.yaml
  - disruption-budget.yaml
images:
  # No image is published. Build one, and put its name here.
  - name: loadline
    newName: registry.example/loadline
    newTag: 0.1.0
