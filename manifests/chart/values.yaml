image:
  # No image is published. Build one, and put its name here.
  repository: registry.example/loadline
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:0123... It wins over the tag.
  digest: ""
  # Empty means Kubernetes' default.
  pullPolicy: ""
imagePullSecrets: []

replicas: 2
# The name that pods give as spec.schedulerName. The Lease and the SchedulingPolicy have the same name.
schedulerName: loadline
# More flags for `loadline run`.
extraArgs: []
# More variables, as in a container's `env`.
extraEnv: []

# The SchedulingPolicy, if this release is to keep it. See docs/policy.md.
policy:
  enabled: false
  spec: {}

# The same figures stand in ../base/deployment.yaml.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 1Gi

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
podAnnotations: {}
podLabels: {}
# The chart makes the class `loadline`. Any other must exist, and should outrank the pods that Loadline schedules.
priorityClassName: loadline
# For a cluster whose API server cannot reach pod addresses, such as EKS with a CNI of your own.
hostNetwork: false

# The admission webhook that keeps other schedulers from racing with Loadline.
guard:
  enabled: true
  port: 10250

# Gives Loadline the pods of namespaces labelled loadline.dev/default=true. It can then alter those pods.
defaultToLoadline:
  enabled: false

# Both need the Prometheus operator's CRDs. The labels are for its selectors.
podMonitor:
  enabled: false
  labels: {}
  # Empty means Prometheus' own.
  interval: ""
  # Used with the extender, which serves HTTPS. Empty skips the check of the certificate.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}

# Also serve kube-scheduler as an extender.
extender:
  enabled: false
  # A Secret with tls.crt, tls.key and ca.crt.
  tlsSecret: loadline-tls
  # The common name in kube-scheduler's client certificate.
  clientName: system:kube-scheduler
  # The Service's address, which kube-scheduler's configuration names. Empty lets the cluster choose.
  clusterIP: ""
