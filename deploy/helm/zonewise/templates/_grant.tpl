{{/* A role, and its binding to the server's account. Takes root, kind, metadata and rules. */}}
{{- define "zonewise.grant" -}}
{{- $metadata := merge (dict "labels" (include "zonewise.labels" .root | fromYaml)) .metadata -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .metadata.name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "zonewise.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* The rules of each kind of role in a file of manifests, as YAML. */}}
{{- define "zonewise.rules" -}}
{{- $rules := dict -}}
{{- range splitList "\n---\n" . -}}
  {{- with fromYaml . }}{{ $_ := set $rules .kind .rules }}{{ end -}}
{{- end -}}
{{- toYaml $rules -}}
{{- end }}
