{{- if eq .Release.Namespace "default" }}
{{- $level := .Values.hostNetwork | ternary "privileged" "restricted" }}
apiVersion: v1
kind: Namespace
metadata:
  name: loadline-system
  labels:
    pod-security.kubernetes.io/enforce: {{ $level }}
    pod-security.kubernetes.io/warn: {{ $level }}
{{- end }}
