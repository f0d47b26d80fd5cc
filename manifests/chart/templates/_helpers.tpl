{{/* The release's namespace, except that a scheduler does not belong in "default". */}}
{{- define "loadline.namespace" -}}
{{- eq .Release.Namespace "default" | ternary "loadline-system" .Release.Namespace | quote -}}
{{- end -}}
