{{- if not (.Files.Get "shared/cluster-role.yaml" | contains "kind: ClusterRole") }}
{{- fail "the files in shared/ are symbolic links, which this copy of the chart has lost" }}
{{- end }}
{{- $name := quote .Values.schedulerName }}

{{- $existing := lookup "v1" "Namespace" "" "loadline-system" }}
{{- if and (eq .Release.Namespace "default") (not (include "loadline.isAnothers" (list . $existing))) }}
{{- $level := .Values.hostNetwork | ternary "privileged" "restricted" }}
{{- include "loadline.shared" (list . "namespace" (list `"restricted"` (quote $level))) }}
{{- end }}

{{- if not (include "loadline.crdIsAnothers" .) }}
{{- include "loadline.shared" (list . "policy-crd") }}
{{- end }}

{{- include "loadline.shared" (list . "cluster-role") }}
{{- include "loadline.shared" (list . "service-account" (list `"resourceNames":["loadline"]` (printf `"resourceNames":[%s]` $name))) }}
{{- include "loadline.shared" (list . "flow-schema") }}
{{- include "loadline.shared" (list . "disruption-budget") }}

{{- if eq .Values.priorityClassName "loadline" }}
{{- include "loadline.shared" (list . "priority-class") }}
{{- end }}

{{- if .Values.guard.enabled }}
{{- include "loadline.shared" (list . "guard-account") }}
{{- include "loadline.shared" (list . "guard" (list `"paramRef":{"name":"loadline"` (printf `"paramRef":{"name":%s` $name))) }}
{{- end }}

{{- if .Values.defaultToLoadline.enabled }}
{{- if not .Values.guard.enabled }}{{ fail "defaultToLoadline needs guard.enabled, since the guard serves its webhook" }}{{ end }}
{{- include "loadline.shared" (list . "default-to-loadline") }}
{{- end }}
