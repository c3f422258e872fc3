{{- define "pulsar-operator.rules.clusters" -}}
- {apiGroups: [pulsar-operator.dev], resources: [pulsarclusters], verbs: [get, list, watch]}
- {apiGroups: [pulsar-operator.dev], resources: [pulsarclusters/status], verbs: [update]}
{{- range list "pulsartenants" "pulsarnamespaces" "pulsartopics" "pulsarusers" }}
- {apiGroups: [pulsar-operator.dev], resources: [{{ . }}, {{ . }}/status], verbs: [get, list, watch, patch]}
{{- end }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, update, delete]}
{{- /* OpenShift asks for delete before it lets a re-created resource take over a child. */}}
- {apiGroups: [""], resources: [secrets, services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [apps], resources: [statefulsets, deployments], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [monitoring.coreos.com], resources: [podmonitors], verbs: [get, list, create, patch, delete]}
{{- end }}

{{- define "pulsar-operator.rules.topology" -}}
- {apiGroups: [""], resources: [nodes], verbs: [get, list]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
{{- end }}

{{- define "pulsar-operator.rules.lease" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pulsar-operator], verbs: [get, update]}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pulsar-operator.labels" . | nindent 4 }}
{{- include "pulsar-operator.grant" (dict "root" . "name" "lease" "namespace" .Release.Namespace) }}
{{- include "pulsar-operator.grant" (dict "root" . "name" "topology") }}
{{- range .Values.watchNamespaces }}
{{- include "pulsar-operator.grant" (dict "root" $ "name" "clusters" "namespace" .) }}
{{- else }}
{{- include "pulsar-operator.grant" (dict "root" . "name" "clusters") }}
{{- end }}
