{{- if and .Values.monitoring.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
{{- $ours := include "pulsar-operator.labels" . | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict) $ours .Values.monitoring.labels | toJson }}
spec:
  selector:
    matchLabels: {{ toJson $ours }}
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict) $ours .Values.monitoring.labels | toJson }}
spec: {{ .Files.Get "files/rules.yaml" | fromYaml | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print .Release.Name "-dashboard" | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict) $ours .Values.monitoring.dashboardLabels | toJson }}
data:
  pulsar.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
