- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --extender-bind
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --tls-cert-file=/etc/loadline/tls/tls.crt
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --tls-private-key-file=/etc/loadline/tls/tls.key
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --client-ca-file=/etc/loadline/tls/ca.crt
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --client-name=system:kube-scheduler
- op: add
  path: /spec/template/spec/containers/0/startupProbe/httpGet/scheme
  value: HTTPS
- op: add
  path: /spec/template/spec/containers/0/livenessProbe/httpGet/scheme
  value: HTTPS
- op: add
  path: /spec/template/spec/containers/0/readinessProbe/httpGet/scheme
  value: HTTPS
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value:
    - name: tls
      mountPath: /etc/loadline/tls
      readOnly: true
- op: add
  path: /spec/template/spec/volumes
  value:
    - name: tls
      secret:
        secretName: loadline-tls
