# A Gateway between services: see docs/internal-gateway.md.
# Clients dial internal-zonewise.shop, on port 80 for `web` and on 6379 for `redis`.
apiVersion: zonewise.dev/v1alpha1
kind: GatewayParameters
metadata: {name: internal, namespace: shop}
spec:
  serviceType: ClusterIP
  replicas: 3 # one in each zone
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: internal, namespace: shop}
spec:
  gatewayClassName: zonewise
  infrastructure:
    parametersRef: {group: zonewise.dev, kind: GatewayParameters, name: internal}
  listeners:
  - {name: web, protocol: HTTP, port: 80}
  - {name: redis, protocol: TCP, port: 6379}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: internal-web, namespace: shop}
spec:
  parentRefs: [{name: internal, sectionName: web}]
  rules:
  - backendRefs: [{name: web, port: 80}]
---
apiVersion: zonewise.dev/v1alpha1
kind: LocalityPolicy
metadata: {name: internal-web, namespace: shop}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: internal-web}]
  mode: Balanced
---
# Reads go to a replica in the client's zone, then to the other replicas, then to the primary.
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: redis
  namespace: shop
  annotations: {zonewise.dev/failover: redis-primary}
spec:
  parentRefs: [{name: internal, sectionName: redis}]
  rules:
  - backendRefs:
    - {name: redis-replicas, port: 6379}
    - {name: redis-primary, port: 6379, weight: 0}
---
apiVersion: zonewise.dev/v1alpha1
kind: LocalityPolicy
metadata: {name: redis, namespace: shop}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: TCPRoute, name: redis}]
  maxConnectionAge: 30m
---
# The Services that you already have.
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: redis-replicas, namespace: shop}
spec:
  selector: {app: redis, role: replica}
  ports: [{name: redis, port: 6379}]
---
apiVersion: v1
kind: Service
metadata: {name: redis-primary, namespace: shop}
spec:
  selector: {app: redis, role: primary}
  ports: [{name: redis, port: 6379}]
