# Three zones on one machine. Each has an Envoy, on port 8081, 8082 or 8083, and two backends.
# A backup stands behind them all. docs/getting-started.md says what to stop and what to watch.
name: zonewise

x-zonewise: &zonewise
  build: .
  read_only: true

x-envoy: &envoy
  image: envoyproxy/envoy:v1.40.2
  user: "65532"
  read_only: true

x-proxy: &proxy
  <<: *envoy
  entrypoint: [envoy, --config-path, /bootstrap/envoy.yaml, --concurrency, "1", --disable-hot-restart]
  volumes: [bootstrap:/bootstrap:ro]
  depends_on:
    bootstrap: {condition: service_completed_successfully}
    zonewise: {condition: service_started}

x-backend: &backend
  <<: *envoy
  entrypoint: [envoy, --config-path, /backend.yaml, --concurrency, "1", --disable-hot-restart]
  volumes: [./deploy/compose/backend.yaml:/backend.yaml:ro]

services:
  zonewise:
    <<: *zonewise
    # No TLS, so the xDS port is not published.
    command: [serve, -f, /objects, --listen, 0.0.0.0:18000, --insecure,
              --admin, 0.0.0.0:18001, --admin-open] # a published port does not arrive over loopback
    volumes: [./deploy/compose/objects:/objects:ro]
    ports: [127.0.0.1:18001:18001]

  bootstrap:
    <<: *zonewise
    user: "0" # a new volume belongs to root
    command: bootstrap --server zonewise:18000 --gateway shop/edge --output-file /bootstrap/envoy.yaml
    volumes: [bootstrap:/bootstrap]

  envoy-a:
    <<: *proxy
    command: [--service-node, envoy-a, --service-zone, zone-a]
    ports: [127.0.0.1:8081:8080]
  envoy-b:
    <<: *proxy
    command: [--service-node, envoy-b, --service-zone, zone-b]
    ports: [127.0.0.1:8082:8080]
  envoy-c:
    <<: *proxy
    command: [--service-node, envoy-c, --service-zone, zone-c]
    ports: [127.0.0.1:8083:8080]

  # deploy/compose/objects/endpoints.yaml lists these addresses.
  web-a1: {<<: *backend, hostname: web-a1, networks: {default: {ipv4_address: 172.29.80.11}}}
  web-a2: {<<: *backend, hostname: web-a2, networks: {default: {ipv4_address: 172.29.80.12}}}
  web-b1: {<<: *backend, hostname: web-b1, networks: {default: {ipv4_address: 172.29.80.21}}}
  web-b2: {<<: *backend, hostname: web-b2, networks: {default: {ipv4_address: 172.29.80.22}}}
  web-c1: {<<: *backend, hostname: web-c1, networks: {default: {ipv4_address: 172.29.80.31}}}
  web-c2: {<<: *backend, hostname: web-c2, networks: {default: {ipv4_address: 172.29.80.32}}}
  backup: {<<: *backend, hostname: backup, networks: {default: {ipv4_address: 172.29.80.41}}}

volumes:
  bootstrap:

networks:
  default:
    ipam:
      config:
        - {subnet: 172.29.80.0/24, ip_range: 172.29.80.128/25}
