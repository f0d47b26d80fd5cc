# The PodGroup of scheduler-plugins, for clusters that lack it. Install it with `kubectl create -f`, which
# leaves an existing definition alone where `kubectl apply` would overwrite it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A gang, made of the pods whose label scheduling.x-k8s.io/pod-group has its name.
          type: object
          properties:
            spec:
              description: What the gang needs before it starts.
              type: object
              properties:
                minMember:
                  description: No member is bound until this many can be.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: Accepted for compatibility. Loadline goes by the members' own requests.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                scheduleTimeoutSeconds:
                  description: Accepted for compatibility. Loadline decides a gang in one step.
                  type: integer
                  format: int32
            status:
              description: Written by the scheduler of the gang's pods.
              type: object
              properties:
                phase:
                  description: Pending, Scheduling, Running, Unknown, Finished or Failed.
                  type: string
                running:
                  description: How many members run.
                  type: integer
                  format: int32
                succeeded:
                  description: How many members ended well.
                  type: integer
                  format: int32
                failed:
                  description: How many members ended badly.
                  type: integer
                  format: int32
                scheduleStartTime:
                  description: When the scheduler first reported on the gang.
                  type: string
                  format: date-time
                occupiedBy:
                  description: The workload that owns the gang. Loadline does not set it.
                  type: string
