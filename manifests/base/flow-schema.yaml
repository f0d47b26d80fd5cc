# A service account's calls share one queue on the API server, where a burst of bindings could delay a
# renewal until the Lease is lost. This sends Lease calls to the level that Kubernetes keeps for elections.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: loadline-leader-election
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 250
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: loadline
            namespace: loadline-system
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [loadline-system]
          verbs: [create, get, update]
---
# Every other call gets kube-scheduler's level, and so does not queue with the calls of every workload.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: loadline
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 800
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: loadline
            namespace: loadline-system
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
          verbs: ["*"]
