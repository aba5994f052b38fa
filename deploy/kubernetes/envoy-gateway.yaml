# Kontingent in front of an API in Envoy Gateway. Change the lines marked CHANGE.

apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: api
spec:
  parentRefs: [{name: gateway}] # CHANGE: your Gateway
  hostnames: [api.example.com] # CHANGE
  rules:
    - backendRefs: [{name: api, port: 3000}] # CHANGE: your API
      # The default would cut a response off after 15 s.
      timeouts: {request: 0s}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: kontingent
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}]
  extAuth:
    failOpen: false
    # Add each other header that the catalog's `gateway` reads.
    headersToExtAuth: [authorization, x-api-key, x-forwarded-for, origin, access-control-request-method, kontingent-proof]
    http:
      # In another namespace, it needs a ReferenceGrant.
      backendRefs: [{name: kontingent-enforcer, port: 7400}] # CHANGE: the enforcer's Service
      path: /v1/ext-authz/GATEWAY_TOKEN # CHANGE: kontingent tokens create --role gateway
      headersToBackend:
        - kontingent-tenant
        - kontingent-plan
        - kontingent-project
        - kontingent-key-id
        - kontingent-test
        - kontingent-operation
        - kontingent-request-id
        - kontingent-reservation
