apiVersion: apps/v1
kind: Deployment
metadata:
  name: loadline
  namespace: loadline-system
  labels:
    app.kubernetes.io/name: loadline
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: loadline
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: loadline
    spec:
      # Loadline cannot place its own first replica.
      schedulerName: default-scheduler
      serviceAccountName: loadline
      priorityClassName: loadline
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        # Tainted nodes are not counted, so both replicas can run where only one node takes pods.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: loadline
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: loadline
          image: loadline
          command: [loadline, run]
          args:
            - --listen=$(POD_IP):8888
            - --admission-listen=$(POD_IP):10250
            - --leader-elect
            - --leader-elect-namespace=$(POD_NAMESPACE)
            - --log-format=json
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: web
              containerPort: 8888
            # A private GKE cluster's API server reaches pods only on this port and on 443.
            - name: admission
              containerPort: 10250
          startupProbe:
            httpGet: {path: /healthz, port: web}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: web}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: web}
            periodSeconds: 5
            timeoutSeconds: 5
          # The same figures stand in chart/values.yaml. A CPU limit would stall decisions and renewals.
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # A call that a Service still sent to a closed port would let its pod by unchecked.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
