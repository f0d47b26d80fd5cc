image:
  # No image is published. Build one, and put its name here.
  repository: registry.example/loadline
  # Empty means the chart's appVersion.
  tag: ""
imagePullSecrets: []

replicas: 2
# The name that pods give as spec.schedulerName. The Lease and the SchedulingPolicy have the same name.
schedulerName: loadline
# More flags for `loadline run`.
extraArgs: []

# The same figures stand in ../base/deployment.yaml.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 1Gi

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
podAnnotations: {}
# For a cluster whose API server cannot reach pod addresses, such as EKS with a CNI of your own.
hostNetwork: false

# The admission webhook that keeps other schedulers from racing with Loadline.
guard:
  enabled: true
  port: 10250

# Also serve kube-scheduler as an extender.
extender:
  enabled: false
  # A Secret with tls.crt, tls.key and ca.crt.
  tlsSecret: loadline-tls
  # The common name in kube-scheduler's client certificate.
  clientName: system:kube-scheduler
  # The Service's address, which kube-scheduler's configuration names. Empty lets the cluster choose.
  clusterIP: ""
