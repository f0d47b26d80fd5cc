{{- with .Values.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: loadline
  namespace: {{ include "loadline.namespace" $ | quote }}
  labels: {{ include "loadline.withLabels" (list $ .labels) }}
spec:
  # The alerts select job="loadline".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: loadline
  podMetricsEndpoints:
    - port: web
      {{- with .interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- if $.Values.extender.enabled }}
      scheme: https
      tlsConfig: {{ toJson (.tlsConfig | default (dict "insecureSkipVerify" true)) }}
      {{- end }}
{{- end }}
{{- end }}
{{- with .Values.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: loadline
  namespace: {{ include "loadline.namespace" $ | quote }}
  labels: {{ include "loadline.withLabels" (list $ .labels) }}
spec: {{- $.Files.Get "shared/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
