apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: loadline
  namespace: loadline-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: loadline
