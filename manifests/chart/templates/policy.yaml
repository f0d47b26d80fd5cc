{{- $anothers := include "loadline.anothersPolicy" . }}
{{- if and .Values.policy.enabled $anothers }}
{{- /* Even with --take-ownership, since a rollback could then delete it. */}}
{{- if ne $anothers (toJson (.Values.policy.spec | default dict)) }}
{{- fail "the cluster has another SchedulingPolicy, which is not this release's. docs/install.md says how to hand it over" }}
{{- end }}
{{- else if .Values.policy.enabled }}
apiVersion: loadline.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: {{ quote .Values.schedulerName }}
  labels: {{- include "loadline.labels" . | nindent 4 }}
  annotations:
    # Or a rollback could lift every rule.
    helm.sh/resource-policy: keep
spec: {{ toJson (.Values.policy.spec | default dict) }}
{{- else if and .Values.policy.spec .Release.IsInstall }}
{{- fail "policy.spec would be ignored: set policy.enabled too, or remove it" }}
{{- end }}
