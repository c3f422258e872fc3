{{/* The clusters' NetworkPolicies admit the operator by app.kubernetes.io/name. */}}
{{- define "pulsar-operator.labels" -}}
app.kubernetes.io/name: pulsar-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* A role and its binding: in .namespace, or else for all of Kubernetes. */}}
{{- define "pulsar-operator.grant" }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $name := printf "%s.%s.%s" .root.Release.Name .root.Release.Namespace .name }}
{{- range $object := list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "pulsar-operator.labels" $.root | nindent 4 }}
{{- if eq $object $kind }}
rules: {{- include (print "pulsar-operator.rules." $.name) $.root | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.root.Release.Name }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
