# As default-to-loadline.yaml, but the API server does it alone, so it needs no call and gives Loadline no rights.
# The API server must serve MutatingAdmissionPolicy: see docs/install.md.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: default-to-loadline
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  matchConditions:
    - name: names-no-other-scheduler
      expression: object.spec.schedulerName == 'default-scheduler'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'replace', path: '/spec/schedulerName', value: 'loadline'}]"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: default-to-loadline
spec:
  policyName: default-to-loadline
  matchResources:
    namespaceSelector:
      matchLabels:
        loadline.dev/default: "true"
      matchExpressions:
        # Loadline needs these pods before it can schedule any.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, loadline-system]
