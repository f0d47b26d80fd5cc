# Every object keeps its unknown fields. Otherwise `kubectl apply --validate=false` would drop a misspelt
# field in silence; this way Loadline sees it, and marks the policy Accepted=False.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicies.loadline.dev
  annotations:
    # Deleting the definition deletes the policy.
    helm.sh/resource-policy: keep
spec:
  group: loadline.dev
  scope: Cluster
  names:
    kind: SchedulingPolicy
    plural: schedulingpolicies
    singular: schedulingpolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: In-Force, type: string, jsonPath: '.status.conditions[?(@.type=="InForce")].reason'}
        - {name: Strategy, type: string, jsonPath: .status.acceptedSpec.strategy}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Problem, type: string, jsonPath: '.status.conditions[?(@.status=="False")].message'}
      schema:
        openAPIV3Schema:
          description: The rules that the Loadline scheduler of the same name adds to kube-scheduler's.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              description: Every field is optional. With none, Loadline decides as kube-scheduler does.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                strategy:
                  description: >-
                    Which of the nodes that fit is preferred. Spread (the default) takes the emptiest, Pack the
                    fullest, and LeastFragmentation the one that keeps counted resources, such as GPUs, usable.
                  type: string
                  enum: [Spread, Pack, LeastFragmentation]
                preemption:
                  description: >-
                    Whose pods may be evicted for a pod of higher priority: only this scheduler's (OwnPods, the
                    default), any scheduler's (All), or none (Never).
                  type: string
                  enum: [OwnPods, All, Never]
                gangReserveAfterSeconds:
                  description: >-
                    After this long, the oldest waiting gang keeps freed room from pods of no higher priority.
                    0, the default, turns this off.
                  type: integer
                  minimum: 0
                  maximum: 2147483647
                limitRiskWeight:
                  description: >-
                    The weight of a score that prefers the node whose CPU and memory limits end lowest against
                    its allocatable. 0, the default, turns it off.
                  type: integer
                  minimum: 0
                  maximum: 1000000
                reserveForDaemonSets:
                  description: Hold room on a node for each DaemonSet pod that belongs there and has not arrived.
                  type: boolean
                requireCPUHardcap:
                  description: Keep pods with a CPU limit off nodes that report that they cannot enforce one.
                  type: boolean
                nodePools:
                  description: Rules for groups of nodes. A node follows the first pool that selects it.
                  type: array
                  maxItems: 256
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        description: Shown in messages, the status and metrics. Unique; pool-<index> by default.
                        type: string
                        pattern: &name ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      nodeSelector:
                        description: The pool's nodes, by their labels. If omitted, every node.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties: &selector
                          matchLabels:
                            description: Labels that must all be present, with these values.
                            type: object
                            maxProperties: 256
                            additionalProperties:
                              type: string
                          matchExpressions:
                            description: Tests of labels that must all pass.
                            type: array
                            maxItems: 256
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              required: [key, operator]
                              properties:
                                key:
                                  description: The label to test.
                                  type: string
                                operator:
                                  description: The test.
                                  type: string
                                  enum: [DoesNotExist, Exists, In, NotIn]
                                values:
                                  description: Needed by In and NotIn, and refused by the other operators.
                                  type: array
                                  maxItems: 5000
                                  items:
                                    type: string
                      podsPerCore:
                        description: >-
                          A node takes at most this many pods for each core of its CPU capacity. 0, the
                          default, turns this off.
                        type: integer
                        minimum: 0
                        maximum: 1000000
                      reserved:
                        description: "Quantities taken off each node's allocatable, such as {cpu: 100m}."
                        type: object
                        maxProperties: 256
                        additionalProperties: &quantity
                          x-kubernetes-preserve-unknown-fields: true
                          minimum: 0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                      maxLimitRatio:
                        description: >-
                          For each resource, the most that the limits of a node's pods may add up to, as a
                          multiple of its allocatable, such as {memory: 1.2}.
                        type: object
                        maxProperties: 256
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          minimum: 0
                          exclusiveMinimum: true
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)$
                      missingLimits:
                        description: >-
                          For a container with no limit on a resource that has a ratio. CountRequest (the
                          default) counts its request instead, and Refuse keeps its pod out of the pool.
                        type: string
                        enum: [CountRequest, Refuse]
                clusterResources:
                  description: >-
                    Counters that belong to no node, and how many of each the cluster has, such as
                    {example.com/license: 5}.
                  type: object
                  maxProperties: 256
                  additionalProperties: *quantity
                budgets:
                  description: >-
                    Caps on the requests of the placed pods in groups of namespaces. Every budget that matches
                    applies, and a pod that would exceed one waits.
                  type: array
                  maxItems: 1024
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        description: Shown in messages, the status and metrics. Unique; budget-<index> by default.
                        type: string
                        pattern: *name
                      namespaceSelector:
                        description: The namespaces that share the budget, by their labels. If omitted, all.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties: *selector
                      requests:
                        description: "The cap for each resource, such as {memory: 10G}."
                        type: object
                        maxProperties: 256
                        additionalProperties: *quantity
            status:
              description: Written by the leading replica.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                  format: int64
                conditions:
                  description: Accepted says whether the spec is valid, and InForce which spec is applied.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, description: Accepted or InForce.}
                      status: {type: string, description: True or False.}
                      reason: {type: string, description: "The cause, in one word."}
                      message: {type: string, description: "The cause, in full."}
                      observedGeneration: {type: integer, format: int64, description: The generation judged.}
                      lastTransitionTime: {type: string, format: date-time, description: When status changed.}
                acceptedSpec:
                  description: The last valid spec. It stays in force while the spec is not valid.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodePools:
                  description: The size of each pool.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string, description: The pool.}
                      nodes: {type: integer, description: How many nodes follow it.}
                budgets:
                  description: The use of each budget.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string, description: The budget.}
                      used:
                        description: The requests of the placed pods that it covers.
                        type: object
                        additionalProperties: {type: string}
                      total:
                        description: What it allows.
                        type: object
                        additionalProperties: {type: string}
                clusterResources:
                  description: The use of each cluster resource.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string, description: The resource.}
                      used: {type: integer, format: int64, description: How many the placed pods hold.}
                      total: {type: integer, format: int64, description: How many there are.}
