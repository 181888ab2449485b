{{- $parameters := and .Values.provisioning.enabled .Values.provisioning.parameters -}}
{{- if and .Values.gatewayClass.create (.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass") -}}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gatewayClass.name | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
spec:
  controllerName: zonewise.dev/gateway-controller
  {{- if $parameters }}
  parametersRef:
    group: zonewise.dev
    kind: GatewayParameters
    name: {{ include "zonewise.name" . }}
    namespace: {{ .Release.Namespace | quote }}
  {{- end }}
{{- else if and $parameters .Values.gatewayClass.create }}
{{- fail "provisioning.parameters need a GatewayClass: install the Gateway API's CRDs first, or give `helm template` --api-versions gateway.networking.k8s.io/v1/GatewayClass" }}
{{- end }}
{{- if $parameters }}
---
apiVersion: zonewise.dev/v1alpha1
kind: GatewayParameters
metadata:
  name: {{ include "zonewise.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
spec: {{- toYaml $parameters | nindent 2 }}
{{- end }}
