{{- $name := include "zonewise.name" . -}}
{{- /* Two releases of one name may live in different namespaces. */ -}}
{{- $clusterName := print $name ":" .Release.Namespace -}}
{{- $rules := .Files.Get "files/rbac.yaml" | include "zonewise.rules" | fromYaml -}}
{{- range $rules.Role -}}
  {{- if .resourceNames }}{{ $_ := set . "resourceNames" (list $name) }}{{ end -}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
{{ include "zonewise.grant" (dict "root" . "kind" "ClusterRole" "metadata" (dict "name" $clusterName) "rules" $rules.ClusterRole) }}
{{ include "zonewise.grant" (dict "root" . "kind" "Role" "metadata" (dict "name" $name "namespace" .Release.Namespace) "rules" $rules.Role) }}
{{- if .Values.provisioning.enabled }}
{{- $wider := .Files.Get "files/provisioning-rbac.yaml" | include "zonewise.rules" | fromYaml }}
{{ include "zonewise.grant" (dict "root" . "kind" "ClusterRole" "metadata" (dict "name" (print $clusterName ":provisioning")) "rules" $wider.ClusterRole) }}
{{- end }}
