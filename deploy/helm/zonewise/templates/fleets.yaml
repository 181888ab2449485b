{{- range (include "zonewise.fleets" . | fromYaml).all }}
{{- $labels := dict "app.kubernetes.io/name" "envoy" "app.kubernetes.io/instance" $.Release.Name "gateway.networking.k8s.io/gateway-name" .gateway | toYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  minReadySeconds: {{ .minReadySeconds }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
        # A sidecar would choose the endpoints in our place.
        sidecar.istio.io/inject: {{ dig "sidecar.istio.io/inject" "false" (.podAnnotations | default dict) | quote }}
      annotations:
        {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "19001" "prometheus.io/path" "/stats/prometheus" }}
        {{- mergeOverwrite $scrape .podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      terminationGracePeriodSeconds: {{ add .drainSeconds 10 }}
      securityContext:
        {{- include "zonewise.podSecurity" $ | nindent 8 }}
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "0"}
      {{- include "zonewise.placement" (dict "values" . "selector" $labels) | nindent 6 }}
      initContainers:
        - name: bootstrap
          {{- include "zonewise.image" $ | nindent 10 }}
          args:
            - bootstrap
            - --output-file=/etc/envoy/bootstrap.yaml
            - --server={{ include "zonewise.host" $ }}:18000
            - --gateway={{ .namespace }}/{{ .gateway }}
            - --node=$(NODE_NAME)
            - --id=$(POD_NAME).{{ .namespace }}
            - --admin=127.0.0.1:19000
            - --status-port=19001
            {{- with .stats }}
            - --stats={{ . }}
            {{- end }}
            - --pod-ips=$(POD_IPS)
            - --memory-limit=$(MEMORY_LIMIT)
            {{- if $.Values.tls.enabled }}
            - --tls-cert=/etc/zonewise/tls/tls.crt
            - --tls-key=/etc/zonewise/tls/tls.key
            - --tls-ca=/etc/zonewise/tls/ca.crt
            - --tls-sds-dir=/etc/envoy
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IPS
              valueFrom: {fieldRef: {fieldPath: status.podIPs}}
            - name: MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {containerName: envoy, resource: limits.memory}}
          resources: {{ include "zonewise.fleetResources" (.resources | default dict) }}
          {{- include "zonewise.containerSecurity" $ | nindent 10 }}
          volumeMounts: &mounts
            - {name: bootstrap, mountPath: /etc/envoy}
            {{- if $.Values.tls.enabled }}
            - {name: tls, mountPath: /etc/zonewise/tls, readOnly: true}
            {{- end }}
      containers:
        - name: envoy
          image: {{ .image | quote }}
          command: [envoy]
          args:
            - --config-path
            - /etc/envoy/bootstrap.yaml
            - --drain-strategy
            - immediate
            - --concurrency
            - {{ .concurrency | quote }}
            # Or access logs lag by ten seconds.
            - --file-flush-interval-msec
            - "1000"
            - --disable-hot-restart
          ports:
            - {name: status, containerPort: 19001}
            {{- range .ports }}
            - {containerPort: {{ . }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /ready, port: status}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                # Envoy drops its connections on SIGTERM, so it is first told to close each one
                # after a response. It stays ready meanwhile: kube-proxy would otherwise drop what
                # a load balancer still sends. The image has no HTTP client but bash.
                command:
                  - bash
                  - -c
                  - |
                    exec 3<>/dev/tcp/127.0.0.1/19000
                    printf 'POST /drain_listeners?graceful&skip_exit HTTP/1.1\r\nHost: admin\r\n\r\n' >&3
                    sleep {{ .drainSeconds }}
          resources: {{ include "zonewise.fleetResources" (.resources | default dict) }}
          {{- include "zonewise.containerSecurity" $ | nindent 10 }}
          volumeMounts: *mounts
      volumes:
        - {name: bootstrap, emptyDir: {}}
        {{- if $.Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ .existingSecret | default (print .name "-tls") | quote }}
        {{- end }}
{{- /* AWS's and GCE's providers stop reconciling a Service that mixes TCP and UDP. */}}
{{- $services := list . }}
{{- if and .udpPorts (eq .serviceType "LoadBalancer") (not .mixedProtocols) }}
  {{- $udp := set (omit . "ports") "name" (trimPrefix "envoy-" .name | printf "udp-%s") }}
  {{- $services = list (omit . "udpPorts") $udp }}
{{- end }}
{{- range $services }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  # The gateway-name label puts this Service's address in the Gateway's status.
  labels:
    {{- $labels | nindent 4 }}
    zonewise.dev/drain-proxies: "true"
  annotations: {{ toJson .serviceAnnotations }}
spec:
  type: {{ .serviceType }}
  {{- if ne .serviceType "ClusterIP" }}
  # Otherwise a node may forward a connection to an Envoy in another zone.
  externalTrafficPolicy: Local
  {{- else if .trafficDistribution }}
  # Otherwise kube-proxy may pick an Envoy in another zone.
  trafficDistribution: {{ .trafficDistribution }}
  {{- end }}
  {{- range $key, $value := pick . "ipFamilies" "ipFamilyPolicy" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  selector: {{- $labels | nindent 4 }}
  ports:
    {{- range .ports }}
    - {name: tcp-{{ . }}, port: {{ . }}}
    {{- end }}
    {{- range .udpPorts }}
    - {name: udp-{{ . }}, port: {{ . }}, protocol: UDP}
    {{- end }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
