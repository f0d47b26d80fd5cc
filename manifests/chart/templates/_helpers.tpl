{{/* The release's namespace, except that a scheduler does not belong in "default". */}}
{{- define "loadline.namespace" -}}
{{- eq .Release.Namespace "default" | ternary "loadline-system" .Release.Namespace -}}
{{- end -}}

{{- define "loadline.labels" -}}
app.kubernetes.io/name: loadline
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{/* A value as text. Helm reads a whole number as a float, and would print 20261226 as 2.0261226e+07. */}}
{{- define "loadline.text" -}}
{{- kindIs "string" . | ternary . (toJson .) -}}
{{- end -}}

{{/* Takes the root and a map. Gives those labels as text, with the chart's own on top. */}}
{{- define "loadline.withLabels" -}}
{{- $labels := index . 1 | include "loadline.texts" | fromJson -}}
{{- index . 0 | include "loadline.labels" | fromYaml | mergeOverwrite $labels | toJson -}}
{{- end -}}

{{- define "loadline.texts" -}}
{{- $texts := dict -}}
{{- range $key, $value := . }}{{ $_ := include "loadline.text" $value | set $texts $key }}{{ end -}}
{{- toJson $texts -}}
{{- end -}}

{{- define "loadline.image" -}}
{{- $image := .Values.image -}}
{{- $tag := kindIs "invalid" $image.tag | ternary "" (include "loadline.text" $image.tag) -}}
{{- $tag = $tag | default (empty $image.digest | ternary .Chart.AppVersion "") -}}
{{- $image.repository }}{{ with $tag }}:{{ . }}{{ end }}{{ with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* Takes the root and an object of the cluster, or nothing. Gives "true" if Helm would refuse to adopt it. */}}
{{- define "loadline.isAnothers" -}}
{{- $release := (index . 0).Release -}}
{{- with index . 1 -}}
{{- $name := dig "annotations" "meta.helm.sh/release-name" "" .metadata -}}
{{- $namespace := dig "annotations" "meta.helm.sh/release-namespace" "" .metadata -}}
{{- if or (ne $name $release.Name) (ne $namespace $release.Namespace) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{- define "loadline.crdIsAnothers" -}}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "schedulingpolicies.loadline.dev" -}}
{{- include "loadline.isAnothers" (list . $crd) -}}
{{- end -}}

{{/* The spec, as JSON, of a policy in the cluster that is not this release's. */}}
{{- define "loadline.anothersPolicy" -}}
{{- if and .Values.policy.enabled (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "schedulingpolicies.loadline.dev") -}}
{{- $policy := lookup "loadline.dev/v1alpha1" "SchedulingPolicy" "" .Values.schedulerName -}}
{{- if include "loadline.isAnothers" (list . $policy) }}{{ toJson ($policy.spec | default dict) }}{{ end -}}
{{- end -}}
{{- end -}}

{{/*
Takes the root, the name of a file that is shared with the plain manifests, and pairs of old and new text.
Gives its objects in the release's namespace, with the chart's labels. The pairs apply to compact JSON.
*/}}
{{- define "loadline.shared" -}}
{{- $root := index . 0 -}}
{{- $edits := slice . 2 | concat (list (list "loadline-system" (include "loadline.namespace" $root))) -}}
{{- range $root.Files.Get (printf "shared/%s.yaml" (index . 1)) | replace "\r" "" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $_ := list $root $object.metadata.labels | include "loadline.withLabels" | fromJson | set $object.metadata "labels" }}
{{- $text := toJson $object }}
{{- range $edits }}{{ $text = replace (first .) (last .) $text }}{{ end }}
---
{{ fromJson $text | toYaml }}
{{- end }}
{{- end -}}
