{{/* A PodMonitor for Envoys. Takes the server's metadata, a name, namespaces and a pod label. */}}
{{- define "zonewise.proxyMonitor" -}}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- set (deepCopy .metadata) "name" (print .metadata.name "-" .name) | toYaml | nindent 2 }}
spec:
  namespaceSelector: {{ toJson .namespaces }}
  selector:
    matchLabels: {{ set .label "app.kubernetes.io/name" "envoy" | toJson }}
  podTargetLabels: [gateway.networking.k8s.io/gateway-name]
  podMetricsEndpoints:
    - {port: status, path: /stats/prometheus}
{{- end }}
