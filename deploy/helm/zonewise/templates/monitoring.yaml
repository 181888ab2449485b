{{- $labels := merge (include "zonewise.labels" . | fromYaml) .Values.monitoring.labels -}}
{{- $metadata := dict "name" (include "zonewise.name" .) "namespace" .Release.Namespace "labels" $labels -}}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "zonewise.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: admin}
{{- $namespaces := list }}
{{- range (include "zonewise.fleets" . | fromYaml).all }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
{{- if $namespaces }}
{{ include "zonewise.proxyMonitor" (dict "metadata" $metadata "name" "fleets" "namespaces" (dict "matchNames" (uniq $namespaces)) "label" (dict "app.kubernetes.io/instance" .Release.Name)) }}
{{- end }}
{{- if .Values.provisioning.enabled }}
{{ include "zonewise.proxyMonitor" (dict "metadata" $metadata "name" "provisioned" "namespaces" (dict "any" true) "label" (dict "app.kubernetes.io/managed-by" "zonewise")) }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $metadata.name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  # Grafana's sidecar loads the ConfigMaps with this label.
  labels: {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  zonewise.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
