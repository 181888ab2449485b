{{- define "zonewise.name" -}}
{{- $name := contains "zonewise" .Release.Name | ternary .Release.Name (print .Release.Name "-zonewise") -}}
{{- $name | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "zonewise.host" -}}
{{ include "zonewise.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "zonewise.peersHost" -}}
{{ include "zonewise.name" . }}-peers.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "zonewise.image" -}}
{{- $repository := required "set image.repository to where you pushed the image (see docs/install.md)" .Values.image.repository -}}
image: {{ print $repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "zonewise.selector" -}}
app.kubernetes.io/name: zonewise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "zonewise.labels" -}}
{{ include "zonewise.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Every fleet with its defaults filled in, as YAML under the key "all". */}}
{{- define "zonewise.fleets" -}}
{{- $all := list -}}
{{- range .Values.fleets -}}
  {{- $fleet := mergeOverwrite (deepCopy $.Values.fleetDefaults) . -}}
  {{- $_ := set $fleet "namespace" (.namespace | default $.Release.Namespace) -}}
  {{- $_ = set $fleet "name" (print "envoy-" .gateway | replace "." "-") -}}
  {{- $all = append $all $fleet -}}
{{- end -}}
{{- toYaml (dict "all" $all) -}}
{{- end }}

{{/* The Secrets that the server issues for fleets and clients, as YAML under the key "all". */}}
{{- define "zonewise.clients" -}}
{{- $all := list -}}
{{- range (include "zonewise.fleets" . | fromYaml).all -}}
  {{- if not .existingSecret -}}
    {{- $identity := printf "%s.%s.gateway.zonewise.internal" .gateway .namespace -}}
    {{- $all = append $all (dict "secret" (print .name "-tls") "namespace" .namespace "identities" (list $identity)) -}}
  {{- end -}}
{{- end -}}
{{- range .Values.tls.clients -}}
  {{- $all = append $all (set (deepCopy .) "namespace" (.namespace | default $.Release.Namespace)) -}}
{{- end -}}
{{- toYaml (dict "all" $all) -}}
{{- end }}

{{/* Not empty if the server has a port for tokens. */}}
{{- define "zonewise.tokens" -}}
{{- if and (or .Values.provisioning.enabled (.Values.envoyGateway).enabled) .Values.tls.enabled }}true{{ end -}}
{{- end }}
