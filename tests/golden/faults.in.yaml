# Each fault is reported, and the rest is served.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: faults}
spec:
  gatewayClassName: zonewise
  listeners:
  - {name: http, protocol: HTTP, port: 10080}
  - {name: sctp, protocol: SCTP, port: 10081}
  - {name: one, protocol: HTTP, port: 10082}
  - {name: twin, protocol: HTTP, port: 10082}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: faults}
spec: {ports: [{port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: web
  namespace: faults
spec:
  parentRefs: [{name: edge}]
  rules:
  - backendRefs: [{name: web, port: 80}]
  - matches: [{path: {type: RegularExpression, value: "/(unclosed"}}]
    backendRefs: [{name: web, port: 80}]
  - matches: [{path: {value: /admin}}]
    filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: staff}}]
    backendRefs: [{name: web, port: 80}]
  - matches: [{path: {value: /theirs}}]
    backendRefs: [{name: web, namespace: theirs, port: 80}]
