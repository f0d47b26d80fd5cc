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
            namespace: {{ include "loadline.namespace" . }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ include "loadline.namespace" . }}]
          verbs: [create, get, update]
