{{- if .Values.guard.enabled }}
{{- $namespace := include "loadline.namespace" . | trimAll "\"" }}
{{- $lease := printf "paramRef: {name: %q" .Values.schedulerName }}
{{- range $path, $_ := .Files.Glob "guard/*.yaml" }}
---
{{ $.Files.Get $path | replace "loadline-system" $namespace | replace "paramRef: {name: \"loadline\"" $lease }}
{{- end }}
{{- end }}
