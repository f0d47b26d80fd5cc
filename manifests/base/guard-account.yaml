# What Loadline's account needs for the guard's certificate. RBAC cannot limit a field, or a create by name,
# so two admission policies do that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: loadline-guard
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [loadline]
    verbs: [get, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [default-to-loadline]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: loadline-guard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: loadline-guard}
subjects:
  - {kind: ServiceAccount, name: loadline, namespace: loadline-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: loadline-guard
  namespace: loadline-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [loadline-guard-tls]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: loadline-guard
  namespace: loadline-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: loadline-guard}
subjects:
  - {kind: ServiceAccount, name: loadline, namespace: loadline-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: loadline-secret
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: loadline-system}
  matchConditions:
    - name: by-loadline
      expression: request.userInfo.username == 'system:serviceaccount:loadline-system:loadline'
  validations:
    # A Secret of another type could be filled with some other account's token.
    - expression: object.metadata.name == 'loadline-guard-tls' && object.type == 'kubernetes.io/tls'
      message: Loadline may write only the Secret loadline-guard-tls, of type kubernetes.io/tls
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: loadline-secret
spec:
  policyName: loadline-secret
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: loadline-ca-bundle
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: by-loadline
      expression: request.userInfo.username == 'system:serviceaccount:loadline-system:loadline'
  validations:
    # It goes through the keys, and so covers the fields of later versions too.
    - expression: >-
        object.?webhooks.orValue([]).map(w, w.name) == oldObject.?webhooks.orValue([]).map(w, w.name) &&
        object.?webhooks.orValue([]).all(w, oldObject.webhooks.exists(old,
        size(dyn(old)) == size(dyn(w)) &&
        dyn(w).all(key, key == 'clientConfig' || (key in dyn(old) && dyn(old)[key] == dyn(w)[key])) &&
        w.clientConfig.?service == old.clientConfig.?service && w.clientConfig.?url == old.clientConfig.?url))
      message: Loadline may change only caBundle
      reason: Forbidden
    - expression: >-
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(key,
        dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key])
      message: Loadline may change only caBundle
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: loadline-ca-bundle
spec:
  policyName: loadline-ca-bundle
  validationActions: [Deny]
