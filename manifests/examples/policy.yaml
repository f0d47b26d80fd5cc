# A starting point for a policy. It applies to the scheduler that has the same name.
apiVersion: loadline.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: loadline
spec:
  limitRiskWeight: 2
  reserveForDaemonSets: true
  nodePools:
    # A node follows the first pool that selects it.
    - name: batch
      nodeSelector:
        matchLabels:
          pool: batch
      maxLimitRatio:
        memory: 2
    - name: general
      podsPerCore: 10
      reserved:
        cpu: 100m
      maxLimitRatio:
        cpu: 4
        memory: 1.2
  clusterResources:
    example.com/license: 5
  budgets:
    - name: team-a
      namespaceSelector:
        matchLabels:
          team: a
      requests:
        memory: 10G
