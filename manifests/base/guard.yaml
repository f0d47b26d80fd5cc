# The guard, which keeps other schedulers from racing with Loadline: see docs/guard.md.
apiVersion: v1
kind: Service
metadata:
  name: loadline-guard
  namespace: loadline-system
spec:
  selector:
    app.kubernetes.io/name: loadline
  ports:
    - name: admission
      port: 10250
      targetPort: admission
---
# Loadline writes each caBundle. Every binding meets exactly one of the first three webhooks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: loadline
  annotations:
    # Or AKS rewrites namespaceSelector.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: guard.loadline.dev
    clientConfig:
      service: {name: loadline-guard, namespace: loadline-system, port: 10250, path: /binding}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: loadline.dev/enforce, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: not-the-leaders-own
        expression: >-
          request.userInfo.username != 'system:serviceaccount:loadline-system:loadline' || request.dryRun ||
          object.metadata.?annotations[?'loadline.dev/by-standby'].hasValue()
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
  - name: enforced.guard.loadline.dev
    clientConfig:
      service: {name: loadline-guard, namespace: loadline-system, port: 10250, path: /enforced-binding}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: loadline.dev/enforce, operator: In, values: ["true"]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, loadline-system]}
    matchConditions:
      - name: not-the-leaders-own
        expression: >-
          request.userInfo.username != 'system:serviceaccount:loadline-system:loadline' || request.dryRun ||
          object.metadata.?annotations[?'loadline.dev/by-standby'].hasValue()
    failurePolicy: Fail
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
  # Loadline cannot start without these namespaces' pods, so the label does nothing there.
  - name: system.guard.loadline.dev
    clientConfig:
      service: {name: loadline-guard, namespace: loadline-system, port: 10250, path: /binding}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: loadline.dev/enforce, operator: In, values: ["true"]}
        - {key: kubernetes.io/metadata.name, operator: In, values: [kube-system, loadline-system]}
    matchConditions:
      - name: not-the-leaders-own
        expression: >-
          request.userInfo.username != 'system:serviceaccount:loadline-system:loadline' || request.dryRun ||
          object.metadata.?annotations[?'loadline.dev/by-standby'].hasValue()
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
  - name: devices.guard.loadline.dev
    clientConfig:
      service: {name: loadline-guard, namespace: loadline-system, port: 10250, path: /allocation}
    rules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
    matchConditions:
      - name: not-the-leaders-own
        expression: request.userInfo.username != 'system:serviceaccount:loadline-system:loadline'
      - name: adds-an-allocation
        expression: object.?status.allocation.hasValue() && !oldObject.?status.allocation.hasValue()
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
  - name: policy.loadline.dev
    clientConfig:
      service: {name: loadline-guard, namespace: loadline-system, port: 10250, path: /policy}
    rules:
      - {apiGroups: [loadline.dev], apiVersions: [v1alpha1], resources: [schedulingpolicies], operations: [CREATE, UPDATE]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    admissionReviewVersions: [v1]
---
# Refuses a binding, or a write to a device claim, that a former leader sent and that comes late.
# Its term is "<the Lease's UID>/<number>".
# The API server's copy of the Lease can be stale, so anything but a lower number of the same Lease passes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: loadline-fence
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding], operations: [CREATE]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
  variables:
    - name: term
      expression: >-
        request.subResource == 'status'
        ? request.options.?fieldManager.orValue('').replace('loadline/', '', 1)
        : object.metadata.?annotations[?'loadline.dev/term'].orValue('')
  validations:
    - expression: >-
        !variables.term.startsWith(params.metadata.uid + '/') ||
        int(variables.term.split('/')[1]) >= params.spec.?leaseTransitions.orValue(0)
      message: the replica of Loadline that sent this no longer leads
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: loadline-fence
spec:
  policyName: loadline-fence
  validationActions: [Deny]
  paramRef: {name: loadline, namespace: loadline-system, parameterNotFoundAction: Allow}
