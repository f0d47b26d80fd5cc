# For kube-scheduler's --config flag, on each control plane node. This is not for kubectl apply.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
extenders:
  # kube-scheduler usually has no cluster DNS. Replace this address with the one printed by:
  #   kubectl -n loadline-system get service loadline -o jsonpath='{.spec.clusterIP}'
  - urlPrefix: https://192.0.2.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    # Loadline's score holds kube-scheduler's own preferences too. At this weight its strategy decides.
    weight: 10
    nodeCacheCapable: true
    # While no replica answers, pods are scheduled without the policy, Loadline's own replacements among them.
    # Namespaces labelled loadline.dev/enforce=true wait instead.
    ignorable: true
    httpTimeout: 5s
    enableHTTPS: true
    tlsConfig:
      serverName: loadline.loadline-system.svc
      caFile: /etc/kubernetes/pki/loadline/ca.crt
      certFile: /etc/kubernetes/pki/loadline/client.crt
      keyFile: /etc/kubernetes/pki/loadline/client.key
