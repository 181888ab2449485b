{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "zonewise.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "zonewise.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 18000}
        {{- if include "zonewise.tokens" . }}
        - {port: 18002}
        {{- end }}
    {{- /* A rule with an empty `from` would let everybody in. */}}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports:
        - {port: 18001}
      from: {{ toJson . }}
    {{- end }}
{{- end }}
