# Written by `toolgate render`. Edit toolgate.yaml, not this.
# Catalog sha256:718bce8871b71fdab67b3e499e0e1e9e9b3ae9a53659158d027ebe8acf46b1eb
apiVersion: v1
kind: ConfigMap
metadata:
  name: toolgate-catalog-8a095b0f8b
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
immutable: true
data:
  0-catalogs-718bce8871b7-json: |
    [
      {
        "tool_name": "search_notes",
        "server": {
          "display_name": "notes",
          "transport": "streamable-http",
          "url": "http://notes:8000/mcp"
        },
        "approved_definition": {
          "description": "Search the team's notes.",
          "input_schema": {
            "properties": {
              "query": {
                "type": "string"
              }
            },
            "required": [
              "query"
            ],
            "type": "object"
          },
          "annotations": {
            "readOnlyHint": true
          }
        },
        "definition_hash": "sha256:81d120c19ce1c72cab21310416110c863e74468a4ebf5d94dda6952f0f044196",
        "added_at": "2026-12-25T19:20:35Z",
        "approved_by": "security-team",
        "compliance_domain": "internal",
        "sensitivity_level": "internal",
        "schema_validation_mode": "redact"
      },
      {
        "tool_name": "read_customer",
        "server": {
          "display_name": "notes",
          "transport": "streamable-http",
          "url": "http://notes:8000/mcp"
        },
        "approved_definition": {
          "description": "Read a customer's record.",
          "input_schema": {
            "properties": {
              "customer_id": {
                "type": "integer"
              }
            },
            "required": [
              "customer_id"
            ],
            "type": "object"
          },
          "annotations": {
            "readOnlyHint": true
          }
        },
        "definition_hash": "sha256:e6c3e535f5f2795d32c1ca967705e9de988c54f3e3f6d5892c0021a1c229c600",
        "added_at": "2026-12-25T19:20:35Z",
        "approved_by": "security-team",
        "compliance_domain": "internal",
        "sensitivity_level": "pii",
        "schema_validation_mode": "redact"
      },
      {
        "tool_name": "post_message",
        "server": {
          "display_name": "notes",
          "transport": "streamable-http",
          "url": "http://notes:8000/mcp"
        },
        "approved_definition": {
          "description": "Post a message to a public channel.",
          "input_schema": {
            "properties": {
              "text": {
                "type": "string"
              }
            },
            "required": [
              "text"
            ],
            "type": "object"
          }
        },
        "definition_hash": "sha256:da058d7787999a03e201733f057b51885a8d8e65edcc0eea34d805affb3323a4",
        "added_at": "2026-12-25T19:20:36Z",
        "approved_by": "security-team",
        "compliance_domain": "external",
        "sensitivity_level": "public",
        "schema_validation_mode": "strict"
      }
    ]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: toolgate-settings-ba39df66f8
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
immutable: true
data:
  0-toolgate-yaml: |
    policies: policies
    tool_names: lowercase
    sensitivity:
      vocabulary: {}
    service:
      admin_listen: 0.0.0.0:9192
      listen: 0.0.0.0:9191
      claims: {}
      numbers: decimal
      fsync: false
      watch: false
      extra_catalogs: []
      shutdown_delay: 5s
    catalog: catalogs/718bce8871b7.json
  1-policies-rules-cedar: |
    @id("catalogued-tools")
    permit (principal, action, resource);

    @id("nothing-out-after-pii")
    @reason("This session has read personal data, so it cannot use external tools.")
    forbid (principal, action, resource)
    when { context.session_labels.contains("pii") && resource.compliance_domain == "external" };
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: toolgate
      app.kubernetes.io/instance: toolgate
      app.kubernetes.io/component: service
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: toolgate
      app.kubernetes.io/instance: toolgate
      app.kubernetes.io/component: service
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolgate
        app.kubernetes.io/instance: toolgate
        app.kubernetes.io/component: service
        sidecar.istio.io/inject: "true"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9192"
        proxy.istio.io/config: "{\"holdApplicationUntilProxyStarts\": true}"
    spec:
      serviceAccountName: toolgate
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: toolgate
            app.kubernetes.io/instance: toolgate
            app.kubernetes.io/component: service
        matchLabelKeys:
        - pod-template-hash
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: toolgate
            app.kubernetes.io/instance: toolgate
            app.kubernetes.io/component: service
        matchLabelKeys:
        - pod-template-hash
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: toolgate
        image: registry.example.com/toolgate:0.1.1
        args:
        - serve
        - --config
        - /etc/toolgate/toolgate.yaml
        env:
        - name: TOOLGATE_OPERATOR_TOKEN
          valueFrom:
            secretKeyRef:
              name: toolgate-operator
              key: token
              optional: true
        - name: TOOLGATE_APPROVAL_WEBHOOK
          valueFrom:
            secretKeyRef:
              name: toolgate-operator
              key: webhook
              optional: true
        - name: TOOLGATE_STATE
          valueFrom:
            secretKeyRef:
              name: toolgate-database
              key: url
        ports:
        - name: grpc
          containerPort: 9191
        - name: admin
          containerPort: 9192
        readinessProbe:
          httpGet:
            path: /readyz
            port: 9192
        livenessProbe:
          httpGet:
            path: /healthz
            port: 9192
        startupProbe:
          httpGet:
            path: /healthz
            port: 9192
          periodSeconds: 2
          failureThreshold: 1800
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
          limits:
            memory: 1Gi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: config
          mountPath: /etc/toolgate
          readOnly: true
      volumes:
      - name: config
        projected:
          sources:
          - configMap:
              name: toolgate-catalog-8a095b0f8b
              items:
              - key: 0-catalogs-718bce8871b7-json
                path: catalogs/718bce8871b7.json
          - configMap:
              name: toolgate-settings-ba39df66f8
              items:
              - key: 0-toolgate-yaml
                path: toolgate.yaml
              - key: 1-policies-rules-cedar
                path: policies/rules.cedar
---
apiVersion: v1
kind: Service
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
    istio.io/use-waypoint: none
spec:
  selector:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
  ports:
  - name: grpc
    appProtocol: grpc
    port: 9191
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: toolgate
      app.kubernetes.io/instance: toolgate
      app.kubernetes.io/component: service
  mtls:
    mode: STRICT
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: toolgate
      app.kubernetes.io/instance: toolgate
      app.kubernetes.io/component: service
  action: ALLOW
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
spec:
  host: toolgate.mcp.svc.cluster.local
  exportTo:
  - '.'
  trafficPolicy:
    tls:
      mode: ISTIO_MUTUAL
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: toolgate-notes-to-service
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: toolgate
      app.kubernetes.io/instance: toolgate
      app.kubernetes.io/component: service
  action: ALLOW
  rules:
  - from:
    - source:
        principals:
        - cluster.local/ns/mcp/sa/notes
    to:
    - operation:
        ports:
        - "9191"
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: toolgate-notes-only
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
  namespace: mcp
spec:
  selector:
    matchLabels:
      app: notes
  rules:
  - to:
    - operation:
        ports:
        - "8000"
        notMethods:
        - "*"
  action: DENY
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: toolgate-notes
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
spec:
  match:
  - mode: SERVER
    ports:
    - number: 8000
  selector:
    matchLabels:
      app: notes
  phase: STATS
  url: oci://registry.example.com/toolgate-filter:0.1.1
  failStrategy: FAIL_RELOAD
  pluginConfig:
    catalog_hash: sha256:718bce8871b71fdab67b3e499e0e1e9e9b3ae9a53659158d027ebe8acf46b1eb
    authz:
      cluster: outbound|9191||toolgate.mcp.svc.cluster.local
      authority: toolgate.mcp.svc.cluster.local:9191
      timeout_ms: 2000
    server: http://notes:8000/mcp
    catalog: |
      [
        {
          "tool_name": "search_notes",
          "server": {
            "display_name": "notes",
            "transport": "streamable-http",
            "url": "http://notes:8000/mcp"
          },
          "approved_definition": {
            "description": "Search the team's notes.",
            "input_schema": {
              "properties": {
                "query": {
                  "type": "string"
                }
              },
              "required": [
                "query"
              ],
              "type": "object"
            },
            "annotations": {
              "readOnlyHint": true
            }
          },
          "definition_hash": "sha256:81d120c19ce1c72cab21310416110c863e74468a4ebf5d94dda6952f0f044196",
          "added_at": "2026-12-25T19:20:35Z",
          "approved_by": "security-team",
          "compliance_domain": "internal",
          "sensitivity_level": "internal",
          "schema_validation_mode": "redact"
        },
        {
          "tool_name": "read_customer",
          "server": {
            "display_name": "notes",
            "transport": "streamable-http",
            "url": "http://notes:8000/mcp"
          },
          "approved_definition": {
            "description": "Read a customer's record.",
            "input_schema": {
              "properties": {
                "customer_id": {
                  "type": "integer"
                }
              },
              "required": [
                "customer_id"
              ],
              "type": "object"
            },
            "annotations": {
              "readOnlyHint": true
            }
          },
          "definition_hash": "sha256:e6c3e535f5f2795d32c1ca967705e9de988c54f3e3f6d5892c0021a1c229c600",
          "added_at": "2026-12-25T19:20:35Z",
          "approved_by": "security-team",
          "compliance_domain": "internal",
          "sensitivity_level": "pii",
          "schema_validation_mode": "redact"
        },
        {
          "tool_name": "post_message",
          "server": {
            "display_name": "notes",
            "transport": "streamable-http",
            "url": "http://notes:8000/mcp"
          },
          "approved_definition": {
            "description": "Post a message to a public channel.",
            "input_schema": {
              "properties": {
                "text": {
                  "type": "string"
                }
              },
              "required": [
                "text"
              ],
              "type": "object"
            }
          },
          "definition_hash": "sha256:da058d7787999a03e201733f057b51885a8d8e65edcc0eea34d805affb3323a4",
          "added_at": "2026-12-25T19:20:36Z",
          "approved_by": "security-team",
          "compliance_domain": "external",
          "sensitivity_level": "public",
          "schema_validation_mode": "strict"
        }
      ]
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: toolgate-notes
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
  annotations:
    envoyfilter.istio.io/referenced-services: toolgate.mcp.svc.cluster.local
spec:
  workloadSelector:
    labels:
      app: notes
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.fault
    patch:
      operation: INSERT_BEFORE
      value:
        name: toolgate.interlock
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
          rules:
            action: DENY
            policies:
              toolgate-filter-did-not-run:
                permissions:
                - destination_port: 8000
                principals:
                - not_id:
                    or_ids:
                      ids:
                      - filter_state:
                          key: wasm.toolgate.seen
                          string_match:
                            exact: guarded
                      - filter_state:
                          key: wasm.toolgate.seen
                          string_match:
                            exact: exempt
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        portNumber: 8000
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.fault
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.filters.http.buffer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
          max_request_bytes: 8388608
  - applyTo: NETWORK_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        portNumber: 8000
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: MERGE
      value:
        name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          http2_protocol_options:
            initial_stream_window_size: 8388608
            initial_connection_window_size: 16777216
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        name: main_internal
        filterChain:
          destinationPort: 8000
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.fault
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.filters.http.buffer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
          max_request_bytes: 8388608
  - applyTo: NETWORK_FILTER
    match:
      context: SIDECAR_INBOUND
      listener:
        name: main_internal
        filterChain:
          destinationPort: 8000
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: MERGE
      value:
        name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          http2_protocol_options:
            initial_stream_window_size: 8388608
            initial_connection_window_size: 16777216
  - applyTo: LISTENER
    match:
      context: SIDECAR_INBOUND
      listener: {}
    patch:
      operation: MERGE
      value:
        per_connection_buffer_limit_bytes: 8388608
