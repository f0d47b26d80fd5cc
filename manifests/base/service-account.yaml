apiVersion: v1
kind: ServiceAccount
metadata:
  name: loadline
  namespace: loadline-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: loadline
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: loadline
subjects:
  - kind: ServiceAccount
    name: loadline
    namespace: loadline-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: loadline-leader-election
  namespace: loadline-system
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [loadline]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: loadline-leader-election
  namespace: loadline-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: loadline-leader-election
subjects:
  - kind: ServiceAccount
    name: loadline
    namespace: loadline-system
