# Gives Loadline the pods that name no other scheduler, in namespaces labelled loadline.dev/default=true.
# A mutating webhook can change any field, so this lets Loadline alter every pod of those namespaces.
# While Loadline is down, new pods stay with kube-scheduler. Loadline writes caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: default-to-loadline
  annotations:
    # Or AKS rewrites namespaceSelector.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: default.loadline.dev
    clientConfig:
      service: {name: loadline-guard, namespace: loadline-system, port: 10250, path: /default-to-loadline}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels:
        loadline.dev/default: "true"
      matchExpressions:
        # Loadline needs these pods before it can schedule any.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, loadline-system]}
    matchConditions:
      - name: names-no-other-scheduler
        expression: object.spec.schedulerName == 'default-scheduler'
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    admissionReviewVersions: [v1]
