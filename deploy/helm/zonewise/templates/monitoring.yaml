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
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
