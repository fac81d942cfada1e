# Written by `toolgate render`. Edit toolgate.yaml, not this.
# Catalog sha256:718bce8871b71fdab67b3e499e0e1e9e9b3ae9a53659158d027ebe8acf46b1eb
# Warning: nothing keeps agents from reaching http://notes:8000/mcp directly, or by an HTTPRoute of someone else's; restrict both, or give the server a `credential`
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
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9192"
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
  name: toolgate-replicas
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
  namespace: mcp
spec:
  selector:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
  ports:
  - name: grpc
    appProtocol: grpc
    port: 9191
  clusterIP: None
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: service
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: toolgate
      app.kubernetes.io/instance: toolgate
      app.kubernetes.io/component: service
  policyTypes:
  - Ingress
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: envoy-gateway-system
      podSelector:
        matchLabels:
          gateway.envoyproxy.io/owning-gateway-name: agents
          gateway.envoyproxy.io/owning-gateway-namespace: mcp
    ports:
    - protocol: TCP
      port: 9191
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
spec:
  targetRefs:
  - kind: Gateway
    name: agents
    group: gateway.networking.k8s.io
    sectionName: http
  connection:
    bufferLimit: 8388608
  http2:
    initialStreamWindowSize: 8388608
    initialConnectionWindowSize: 16777216
  path:
    escapedSlashesAction: RejectRequest
  timeout:
    http:
      requestReceivedTimeout: 60s
      streamIdleTimeout: 3600s
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
spec:
  targetRefs:
  - kind: Gateway
    name: agents
    group: gateway.networking.k8s.io
    sectionName: http
  wasm:
  - name: toolgate
    code:
      type: Image
      image:
        url: registry.example.com/toolgate-filter:0.1.1
    failOpen: false
    config:
      catalog_hash: sha256:718bce8871b71fdab67b3e499e0e1e9e9b3ae9a53659158d027ebe8acf46b1eb
      authz:
        cluster: toolgate_authz
        authority: toolgate-replicas.mcp.svc.cluster.local:9191
        timeout_ms: 2000
      servers:
        httproute/mcp/toolgate-notes/rule/0: http://notes:8000/mcp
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
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: toolgate
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
spec:
  targetRef:
    kind: Gateway
    name: agents
    group: gateway.networking.k8s.io
  type: JSONPatch
  jsonPatches:
  - name: toolgate_authz
    type: type.googleapis.com/envoy.config.cluster.v3.Cluster
    operation:
      op: add
      path: ""
      value:
        name: toolgate_authz
        connect_timeout: 5s
        circuit_breakers:
          thresholds:
          - max_connections: 50000
            max_pending_requests: 50000
            max_requests: 50000
            max_retries: 50000
        load_assignment:
          cluster_name: toolgate_authz
          endpoints:
          - lb_endpoints:
            - endpoint:
                address:
                  socket_address:
                    address: toolgate-replicas.mcp.svc.cluster.local
                    port_value: 9191
        typed_extension_protocol_options:
          envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
            "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
            explicit_http_config:
              http2_protocol_options:
                connection_keepalive:
                  interval: 30s
                  timeout: 10s
        type: STRICT_DNS
        dns_lookup_family: V4_PREFERRED
        health_checks:
        - grpc_health_check: {}
          timeout: 2s
          interval: 0.5s
          no_traffic_interval: 1s
          healthy_threshold: 1
          unhealthy_threshold: 1
        common_lb_config:
          healthy_panic_threshold:
            value: 1
        ignore_health_on_host_removal: true
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.listener.v3.Listener
    operation:
      op: add
      jsonPath: ..http_filters[?(@.name=='envoy.filters.http.router')]
      value:
        name: toolgate.interlock/mcp/toolgate
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
          rules:
            action: DENY
            policies: {}
        disabled: true
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.listener.v3.Listener
    operation:
      op: add
      jsonPath: ..http_filters[?(@.name=='envoy.filters.http.router')]
      value:
        name: toolgate.buffer/mcp/toolgate
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
          max_request_bytes: 8388608
        disabled: true
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.listener.v3.Listener
    operation:
      op: add
      jsonPath: ..http_filters[?(@.name=='envoy.filters.http.wasm/envoyextensionpolicy/mcp/toolgate/wasm/0')]
      path: /typed_config/config/failure_policy
      value: FAIL_RELOAD
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.listener.v3.Listener
    operation:
      op: add
      jsonPath: ..filters[?(@.name=='envoy.filters.network.http_connection_manager')]
      value:
        name: toolgate.patched/mcp/toolgate
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
          on_new_connection:
          - object_key: toolgate.patched/mcp/toolgate
            factory_key: envoy.string
            format_string:
              text_format_source:
                inline_string: "yes"
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
    operation:
      op: add
      jsonPath: ..routes[?(@.name =~ '^httproute/mcp/toolgate-notes/rule/0/')]
      path: /typed_per_filter_config/toolgate.buffer~1mcp~1toolgate
      value:
        "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        config: {}
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
    operation:
      op: add
      jsonPath: ..routes[?(@.name =~ '^httproute/mcp/toolgate-notes/rule/0/')]
      path: /typed_per_filter_config/toolgate.interlock~1mcp~1toolgate
      value:
        "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
        rbac:
          rules:
            action: DENY
            policies:
              toolgate-filter-did-not-run:
                permissions:
                - any: true
                principals:
                - not_id:
                    or_ids:
                      ids:
                      - filter_state:
                          key: wasm.toolgate.seen
                          string_match:
                            exact: guarded
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
    operation:
      op: add
      jsonPath: ..routes[?(@.name =~ '^httproute/mcp/toolgate-notes/rule/0/')]
      path: /match/filter_state
      value:
      - key: toolgate.patched/mcp/toolgate
        string_match:
          exact: "yes"
  - name: mcp/agents/http
    type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
    operation:
      op: add
      jsonPath: ..routes[?(@.name =~ '^httproute/mcp/toolgate-notes/rule/0/')]
      path: /match/headers
      value: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: toolgate-notes
  namespace: mcp
  labels:
    app.kubernetes.io/name: toolgate
    app.kubernetes.io/instance: toolgate
    app.kubernetes.io/component: filter
spec:
  parentRefs:
  - kind: Gateway
    name: agents
    group: gateway.networking.k8s.io
    sectionName: http
  rules:
  - matches:
    - path:
        type: Exact
        value: /mcp
      headers:
      - name: x-toolgate-unpatched
        type: RegularExpression
        value: a^
    - path:
        type: Exact
        value: /mcp/
      headers:
      - name: x-toolgate-unpatched
        type: RegularExpression
        value: a^
    filters:
    - type: URLRewrite
      urlRewrite:
        hostname: notes
        path:
          type: ReplaceFullPath
          replaceFullPath: /mcp
    backendRefs:
    - name: notes
      namespace: mcp
      port: 8000
    timeouts:
      request: 0s
