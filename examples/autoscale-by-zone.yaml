# One Deployment in each zone behind one Service, each scaled by KEDA to zonewise_desired_endpoints.
# Change the zones, the image, the Prometheus address and the requests that one pod can take.
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: zonewise.dev/v1alpha1
kind: LocalityPolicy
metadata: {name: web, namespace: shop}
spec:
  targetRefs:
    - {group: "", kind: Service, name: web}
  mode: Balanced
  balanced:
    maxRequestsPerEndpoint: 10
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-zone-a, namespace: shop}
spec:
  selector:
    matchLabels: {app: web, zone: zone-a}
  template:
    metadata:
      labels: {app: web, zone: zone-a}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: zone-a}
      containers:
        - {name: web, image: example.com/web}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: web-zone-a, namespace: shop}
spec:
  scaleTargetRef: {name: web-zone-a}
  minReplicaCount: 1
  maxReplicaCount: 50
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: max(zonewise_desired_endpoints{service="shop/web", zone="zone-a", basis="capacity"})
        threshold: "1"
        ignoreNullValues: "false" # with no value, keep the pods that there are
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-zone-b, namespace: shop}
spec:
  selector:
    matchLabels: {app: web, zone: zone-b}
  template:
    metadata:
      labels: {app: web, zone: zone-b}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: zone-b}
      containers:
        - {name: web, image: example.com/web}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: web-zone-b, namespace: shop}
spec:
  scaleTargetRef: {name: web-zone-b}
  minReplicaCount: 1
  maxReplicaCount: 50
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: max(zonewise_desired_endpoints{service="shop/web", zone="zone-b", basis="capacity"})
        threshold: "1"
        ignoreNullValues: "false" # with no value, keep the pods that there are
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-zone-c, namespace: shop}
spec:
  selector:
    matchLabels: {app: web, zone: zone-c}
  template:
    metadata:
      labels: {app: web, zone: zone-c}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: zone-c}
      containers:
        - {name: web, image: example.com/web}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: web-zone-c, namespace: shop}
spec:
  scaleTargetRef: {name: web-zone-c}
  minReplicaCount: 1
  maxReplicaCount: 50
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: max(zonewise_desired_endpoints{service="shop/web", zone="zone-c", basis="capacity"})
        threshold: "1"
        ignoreNullValues: "false" # with no value, keep the pods that there are
