# Written by `toolgate render`. Edit toolgate.yaml, not this.
# Catalog sha256:718bce8871b71fdab67b3e499e0e1e9e9b3ae9a53659158d027ebe8acf46b1eb
admin:
  address:
    socket_address:
      address: "127.0.0.1"
      port_value: 9901
overload_manager:
  resource_monitors:
  - name: envoy.resource_monitors.global_downstream_max_connections
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
      max_active_downstream_connections: 50000
stats_config:
  stats_tags:
  - tag_name: outcome
    regex: ^wasmcustom\.toolgate\.[a-z]+(\.outcome\.([^.]+))
  - tag_name: detector
    regex: ^wasmcustom\.toolgate\.detections(?:\.outcome\.[^.]+)?(\.detector\.(.+))$
  - tag_name: tool
    regex: ^wasmcustom\.toolgate\.[a-z]+(?:\.outcome\.[^.]+)?(\.tool\.(.+))$
static_resources:
  listeners:
  - name: mcp
    address:
      socket_address:
        address: "0.0.0.0"
        port_value: 10000
    enable_reuse_port: false
    per_connection_buffer_limit_bytes: 8388608
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          route_config:
            name: mcp
            ignore_port_in_host_matching: true
            virtual_hosts:
            - name: mcp
              domains:
              - "*"
              routes:
              - match:
                  path: /mcp
                route:
                  cluster: mcp_notes
                  host_rewrite_literal: notes:8000
                  timeout: 0s
                  retry_policy:
                    retry_on: reset-before-request
                    num_retries: 1
              - match:
                  path: /mcp/
                route:
                  cluster: mcp_notes
                  host_rewrite_literal: notes:8000
                  prefix_rewrite: /mcp
                  timeout: 0s
                  retry_policy:
                    retry_on: reset-before-request
                    num_retries: 1
              - match:
                  prefix: /
                direct_response:
                  status: 404
                  body:
                    inline_string: |
                      Toolgate: no MCP server is at this path
          stat_prefix: mcp
          use_remote_address: true
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: REJECT_REQUEST
          request_headers_timeout: 10s
          request_timeout: 60s
          stream_idle_timeout: 3600s
          http2_protocol_options:
            initial_stream_window_size: 8388608
            initial_connection_window_size: 16777216
          access_log:
          - name: envoy.access_loggers.stdout
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  time: "%START_TIME%"
                  method: "%REQ(:METHOD)%"
                  path: "%PATH(NQ:ORIG_OR_PATH)%"
                  status: "%RESPONSE_CODE%"
                  flags: "%RESPONSE_FLAGS%"
                  duration_ms: "%DURATION%"
                  cluster: "%UPSTREAM_CLUSTER%"
                  upstream_failure: "%UPSTREAM_TRANSPORT_FAILURE_REASON%"
                  caller: "%FILTER_STATE(wasm.toolgate.caller:PLAIN)%"
                  tool: "%FILTER_STATE(wasm.toolgate.tool:PLAIN)%"
                  outcome: "%FILTER_STATE(wasm.toolgate.outcome:PLAIN)%"
                  call_id: "%FILTER_STATE(wasm.toolgate.call_id:PLAIN)%"
          local_reply_config:
            mappers:
            - filter:
                response_flag_filter:
                  flags:
                  - UC
              body_format_override:
                text_format_source:
                  inline_string: |
                    Toolgate: the MCP server closed the connection, and the request may have run (%LOCAL_REPLY_BODY%)
            - filter:
                response_flag_filter:
                  flags:
                  - UF
                  - UH
              body_format_override:
                text_format_source:
                  inline_string: |
                    Toolgate: the MCP server cannot be reached, so the request did not run (%LOCAL_REPLY_BODY%)
          http_filters:
          - name: toolgate
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
              config:
                name: toolgate
                failure_policy: FAIL_RELOAD
                vm_config:
                  vm_id: toolgate
                  runtime: envoy.wasm.runtime.v8
                  code:
                    local:
                      filename: /module/toolgate.wasm
                configuration:
                  "@type": type.googleapis.com/google.protobuf.StringValue
                  value: |
                    {
                      "catalog_hash": "sha256:718bce8871b71fdab67b3e499e0e1e9e9b3ae9a53659158d027ebe8acf46b1eb",
                      "authz": {
                        "cluster": "toolgate_authz",
                        "timeout_ms": 2000
                      },
                      "servers": {
                        "mcp_notes": "http://notes:8000/mcp"
                      },
                      "mark_requests": false,
                      "catalog": [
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
                    }
          - name: envoy.filters.http.buffer
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
              max_request_bytes: 8388608
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
  - name: mcp_notes
    connect_timeout: 5s
    circuit_breakers:
      thresholds:
      - max_connections: 50000
        max_pending_requests: 50000
        max_requests: 50000
        max_retries: 50000
    load_assignment:
      cluster_name: mcp_notes
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: notes
                port_value: 8000
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 1s
        explicit_http_config:
          http_protocol_options: {}
    type: LOGICAL_DNS
    dns_lookup_family: ALL
  - name: toolgate_authz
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
                address: toolgate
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
