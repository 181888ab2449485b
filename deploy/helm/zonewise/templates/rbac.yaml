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
{{- if (.Values.envoyGateway).enabled }}
{{- $wider := .Files.Get "files/envoy-gateway-rbac.yaml" | include "zonewise.rules" | fromYaml }}
{{- $role := print $clusterName ":envoy-gateway" }}
{{- range $wider.ClusterRole }}
  {{- if .resourceNames }}{{ $_ := set . "resourceNames" (list $role) }}{{ end }}
{{- end }}
{{- $theirs := .Values.envoyGateway.namespace | default "envoy-gateway-system" }}
{{ include "zonewise.grant" (dict "root" . "kind" "ClusterRole" "metadata" (dict "name" $role) "rules" $wider.ClusterRole) }}
{{ include "zonewise.grant" (dict "root" . "kind" "Role" "metadata" (dict "name" $role "namespace" $theirs) "rules" $wider.Role) }}
{{- end }}
{{- if .Values.provisioning.enabled }}
{{- $wider := .Files.Get "files/provisioning-rbac.yaml" | include "zonewise.rules" | fromYaml }}
{{ include "zonewise.grant" (dict "root" . "kind" "ClusterRole" "metadata" (dict "name" (print $clusterName ":provisioning")) "rules" $wider.ClusterRole) }}
{{- end }}
{{- /* A drain deletes the proxies of its zone. */}}
{{- $namespaces := dict }}
{{- range (include "zonewise.fleets" . | fromYaml).all }}{{ $_ := set $namespaces .namespace true }}{{ end }}
{{- $pods := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get" "delete") }}
{{- range $namespace, $_ := $namespaces }}
{{ include "zonewise.grant" (dict "root" $ "kind" "Role" "metadata" (dict "name" (print $clusterName ":proxies") "namespace" $namespace) "rules" (list $pods)) }}
{{- end }}
