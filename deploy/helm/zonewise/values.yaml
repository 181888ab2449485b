# A released chart names the released image. From a clone, build the Dockerfile and push it yourself.
image:
  repository: ""
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# Further arguments of `zonewise serve`, such as [--default-mode, balanced].
extraArgs: []
# Have each proxy reconnect about every 30 minutes, which evens out the replicas.
rebalance: true
# If empty: requests of 250m and 512Mi, and a memory limit of 1Gi. See docs/performance.md.
resources: {}
podAnnotations: {}
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""

gatewayClass:
  name: zonewise
  # The object is made only in a cluster that has the Gateway API's CRDs.
  create: true

# Serves only these of the optional kinds, such as [TCPRoute, ListenerSet] or [none]. Empty for all.
enableKinds: []

provisioning:
  # Run Envoys for each Gateway. This grants the rights to make workloads in every namespace.
  enabled: false
  # The spec of the class's GatewayParameters, such as {replicas: 2, serviceType: ClusterIP}.
  parameters: {}

envoyGateway:
  # Route the Services that opt in for Envoy Gateway. This grants the right to patch its proxies.
  enabled: false
  namespace: envoy-gateway-system

networkPolicy:
  # Closes the admin port, whose metrics any pod can read. Probes and port-forward still reach it.
  enabled: false
  # Who may still connect, as in a NetworkPolicy's `from`. Name your Prometheus here.
  adminFrom: []

monitoring:
  # These two need the Prometheus Operator. The first covers the server and its Envoys.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Those by which your Prometheus selects them.
  labels: {}

tls:
  # If false, whoever reaches the xDS port can read every Gateway's private keys.
  enabled: true
  # A Secret with the server's tls.crt and tls.key, and ca.crt. If set, zonewise issues nothing.
  existingSecret: ""
  # The life of the certificates that zonewise issues and renews.
  validityDays: 90
  # Certificates for proxies that you run yourself.
  clients: []
  # - secret: storefront-xds
  #   namespace: shop
  #   identities: [shop.namespace.zonewise.internal]

# Fleets of Envoys that Helm manages, in place of provisioning.
# An entry may also set any key of fleetDefaults.
fleets: []
# - gateway: edge
#   namespace: shop # the Gateway's, and the release's if empty

fleetDefaults:
  image: envoyproxy/envoy:v1.40.2
  replicas: 3
  # The ports of the Gateway's listeners.
  ports: [80, 443]
  udpPorts: []
  # If false, a LoadBalancer's UDP ports get a Service of their own, udp-GATEWAY.
  mixedProtocols: false
  # What the status port shows: gateway (totals), backends (a few series for each) or all.
  stats: gateway
  # Worker threads. Envoy's own default is one for each core of the node.
  concurrency: 2
  # How long a stopping proxy keeps serving, while the load balancer takes it out.
  drainSeconds: 30
  # How long a new proxy is ready, while the load balancer takes it in, before an old one stops.
  minReadySeconds: 30
  # A Secret with the fleet's tls.crt and tls.key, and ca.crt. Needed with tls.existingSecret.
  existingSecret: ""
  serviceType: LoadBalancer
  serviceAnnotations: {}
  # Of a ClusterIP. Empty lets kube-proxy pick an Envoy in any zone.
  trafficDistribution: PreferClose
  ipFamilies: []
  ipFamilyPolicy: ""
  # With no memory limit it is 1Gi, or twice the request if that is more.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  podAnnotations: {}
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ""
