# A Gateway, a route and a backend, for a cluster in which zonewise provisions proxies.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: hello}
spec:
  gatewayClassName: zonewise
  # Leave this out to get a load balancer.
  infrastructure:
    parametersRef: {group: zonewise.dev, kind: GatewayParameters, name: hello}
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: zonewise.dev/v1alpha1
kind: GatewayParameters
metadata: {name: hello}
spec: {serviceType: ClusterIP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: hello}
spec:
  parentRefs:
    - {name: hello}
  rules:
    - backendRefs:
        - {name: hello, port: 80}
---
apiVersion: v1
kind: Service
metadata: {name: hello}
spec:
  selector: {app: hello}
  ports:
    - {port: 80, targetPort: 8080}
---
# Each pod answers with its name. It is an Envoy only so that no other image is needed.
apiVersion: apps/v1
kind: Deployment
metadata: {name: hello}
spec:
  replicas: 3
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: hello}
      containers:
        - name: hello
          image: envoyproxy/envoy:v1.40.2
          command: [envoy, --concurrency, "1", --disable-hot-restart, --config-yaml]
          args:
            - |
              static_resources:
                listeners:
                  - address: {socket_address: {address: "$(POD_IP)", port_value: 8080}}
                    filter_chains:
                      - filters:
                          - name: http
                            typed_config:
                              "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                              stat_prefix: hello
                              route_config:
                                virtual_hosts:
                                  - name: hello
                                    domains: ["*"]
                                    routes:
                                      - match: {prefix: /}
                                        direct_response: {status: 200, body: {inline_string: "Hello from $(POD)\n"}}
                              http_filters:
                                - name: router
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 2
