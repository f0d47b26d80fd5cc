apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: loadline
rules:
  # What a decision is made from.
  - apiGroups: [""]
    resources:
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - services
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [loadline.dev]
    resources: [schedulingpolicies]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # What the API server will add to a DaemonSet's pods. Only reserveForDaemonSets needs these.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  # Binding a pod, and the volumes that wait for it.
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [patch]
  # Device claims. Loadline creates one only for an extended resource that a DeviceClass supplies.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch]
  # Kubernetes asks for the second from 1.36.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  # Learning what became of a binding that got no reply, and preempting.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  # Reporting.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [loadline.dev]
    resources: [schedulingpolicies/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
