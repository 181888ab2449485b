{{- /*
The server issues and renews the certificates, so the chart renders no key of its own making. It
only lets the server at those Secrets, by name.
*/ -}}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $name := include "zonewise.name" . }}
{{- $secrets := dict .Release.Namespace (list (print $name "-ca")) }}
{{- range (include "zonewise.clients" . | fromYaml).all }}
  {{- $_ := set $secrets .namespace (append (get $secrets .namespace | default list) .secret) }}
{{- end }}

{{- range $namespace, $names := $secrets }}
{{- $metadata := dict "name" (printf "%s:%s:issuer" $name $.Release.Namespace) "namespace" $namespace }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $names "verbs" (list "get" "create" "patch")) }}
{{ include "zonewise.grant" (dict "root" $ "kind" "Role" "metadata" $metadata "rules" $rules) }}
{{- end }}
{{- end }}
