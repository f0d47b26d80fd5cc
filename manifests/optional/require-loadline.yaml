# Refuses a pod that would escape the policy, in namespaces labelled loadline.dev/required=true.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: require-loadline
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  matchConditions:
    # A kubelet only reports a static pod that it already runs.
    - name: not-from-a-kubelet
      expression: "!('system:nodes' in request.userInfo.groups)"
  validations:
    - expression: object.spec.schedulerName == 'loadline'
      message: "pods in this namespace must set spec.schedulerName: loadline"
    - expression: object.spec.?nodeName.orValue('') == ''
      message: pods in this namespace must leave spec.nodeName to the scheduler
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: require-loadline
spec:
  policyName: require-loadline
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        loadline.dev/required: "true"
      matchExpressions:
        # Loadline needs these pods before it can schedule any.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, loadline-system]
