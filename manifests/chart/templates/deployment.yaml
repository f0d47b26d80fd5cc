{{- $scheme := .Values.extender.enabled | ternary ", scheme: HTTPS" "" -}}
{{- $guard := .Values.guard -}}
{{- if and .Values.hostNetwork $guard.enabled (eq (int $guard.port) 10250) }}
{{- fail "with hostNetwork, set guard.port too: the kubelet has the port 10250" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: loadline
  namespace: {{ include "loadline.namespace" . | quote }}
  labels: {{- include "loadline.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: loadline
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels: {{ include "loadline.withLabels" (list . .Values.podLabels) }}
      {{- with .Values.podAnnotations }}
      annotations: {{ include "loadline.texts" . }}
      {{- end }}
    spec:
      schedulerName: default-scheduler
      serviceAccountName: loadline
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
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
          image: {{ include "loadline.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          command: [loadline, run]
          args:
            - --listen=$(POD_IP):8888
            {{- if $guard.enabled }}
            - --admission-listen=$(POD_IP):{{ $guard.port }}
            {{- end }}
            - --leader-elect
            - --leader-elect-namespace=$(POD_NAMESPACE)
            - --log-format=json
            {{- if ne .Values.schedulerName "loadline" }}
            - --scheduler-name={{ .Values.schedulerName }}
            {{- end }}
            {{- if .Values.extender.enabled }}
            - --extender-bind
            - --tls-cert-file=/etc/loadline/tls/tls.crt
            - --tls-private-key-file=/etc/loadline/tls/tls.key
            - --client-ca-file=/etc/loadline/tls/ca.crt
            - {{ print "--client-name=" .Values.extender.clientName | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - name: web
              containerPort: 8888
            {{- if $guard.enabled }}
            - name: admission
              containerPort: {{ $guard.port }}
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: web{{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: web{{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: web{{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          lifecycle:
            preStop:
              sleep: {seconds: 5}
      {{- if .Values.extender.enabled }}
          volumeMounts:
            - name: tls
              mountPath: /etc/loadline/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ quote .Values.extender.tlsSecret }}
      {{- end }}
