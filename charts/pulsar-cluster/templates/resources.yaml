apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarCluster
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
spec: {{ toJson .Values.spec }}
{{- range $kind := list "Tenant" "Namespace" "Topic" "User" }}
{{- range $name, $spec := get $.Values (printf "%ss" (lower $kind)) }}
---
apiVersion: pulsar-operator.dev/v1alpha1
kind: Pulsar{{ $kind }}
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
spec: {{ set (deepCopy $spec) "cluster" (dict "name" $.Release.Name) | toJson }}
{{- end }}
{{- end }}
