{{- if .Values.policy.enabled }}
apiVersion: loadline.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: {{ quote .Values.schedulerName }}
  labels: {{- include "loadline.labels" . | nindent 4 }}
spec: {{ toJson (.Values.policy.spec | default dict) }}
{{- else if .Values.policy.spec }}
{{- fail "policy.spec would be ignored: set policy.enabled too, or remove it" }}
{{- end }}
