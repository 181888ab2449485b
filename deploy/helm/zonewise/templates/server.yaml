{{- $name := include "zonewise.name" . -}}
{{- $selector := include "zonewise.selector" . -}}
{{- $clients := (include "zonewise.clients" . | fromYaml).all -}}
{{- $tokens := include "zonewise.tokens" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "zonewise.labels" . | nindent 8 }}
      annotations:
        {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "18001" }}
        {{- mergeOverwrite $scrape .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # Links to a Service named zonewise would be ZONEWISE_* variables, which `serve` reads.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {{- include "zonewise.podSecurity" . | nindent 8 }}
      {{- include "zonewise.placement" (dict "values" .Values "selector" $selector) | nindent 6 }}
      containers:
        - name: zonewise
          {{- include "zonewise.image" . | nindent 10 }}
          args:
            - serve
            - --kubernetes
            # Both IP families, or the one that the pod has.
            - --listen=[::]:18000
            - --admin=[::]:18001
            - --gateway-class={{ .Values.gatewayClass.name }}
            - --lease={{ .Release.Namespace }}/{{ $name }}
            - --peers={{ include "zonewise.peersHost" . }}
            {{- if .Values.rebalance }}
            - --rebalance
            {{- end }}
            - --log-format=json
            {{- if not .Values.tls.enabled }}
            - --insecure
            {{- else if .Values.tls.existingSecret }}
            {{- range $clients }}
              {{- fail (printf "with tls.existingSecret the chart has no CA to issue %s: give each fleet an existingSecret, and leave tls.clients empty" .secret) }}
            {{- end }}
            - --tls-cert=/etc/zonewise/tls/tls.crt
            - --tls-key=/etc/zonewise/tls/tls.key
            - --tls-client-ca=/etc/zonewise/tls/ca.crt
            {{- else }}
            - --tls-issuer={{ .Release.Namespace }}/{{ $name }}-ca
            - --tls-name={{ include "zonewise.host" . }}
            - --tls-name={{ include "zonewise.peersHost" . }}
            - --tls-days={{ int .Values.tls.validityDays }}
            {{- range $clients }}
            - {{ printf "--tls-issue=%s/%s=%s" .namespace .secret (join "," .identities) | quote }}
            {{- end }}
            {{- end }}
            {{- $forProxies := print (include "zonewise.host" .) ($tokens | empty | ternary ":18000" ":18002") }}
            {{- if .Values.provisioning.enabled }}
            - --provision={{ $forProxies }}
            {{- end }}
            {{- if (.Values.envoyGateway).enabled }}
            - --envoy-gateway={{ .Values.envoyGateway.namespace | default "envoy-gateway-system" }}
            - --envoy-gateway-server={{ $forProxies }}
            - --envoy-gateway-owner={{ $name }}:{{ .Release.Namespace }}:envoy-gateway
            {{- end }}
            {{- if $tokens }}
            - --token-listen=[::]:18002
            {{- end }}
            {{- range .Values.enableKinds }}
            - --enable-kind={{ . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: xds, containerPort: 18000}
            - {name: admin, containerPort: 18001}
            {{- if $tokens }}
            - {name: xds-tokens, containerPort: 18002}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- /* Merged with the user's own, a default limit could fall below their request. */}}
          {{- with .Values.resources }}
          resources: {{ merge (deepCopy .) (dict "requests" (dict "cpu" "100m" "memory" "256Mi")) | toJson }}
          {{- else }}
          resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 1Gi}}
          {{- end }}
          {{- include "zonewise.containerSecurity" . | nindent 10 }}
          {{- if and .Values.tls.enabled .Values.tls.existingSecret }}
          volumeMounts:
            - {name: tls, mountPath: /etc/zonewise/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ .Values.tls.existingSecret | quote }}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: xds, port: 18000, appProtocol: tcp}
    {{- if $tokens }}
    - {name: xds-tokens, port: 18002, appProtocol: tcp}
    {{- end }}
---
# Replicas find each other here, since each hears only from its own proxies.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: xds, port: 18000, appProtocol: tcp}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
