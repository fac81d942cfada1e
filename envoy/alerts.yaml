# Prometheus alert rules. docs/observability.md says where each series comes from.
groups:
  - name: toolgate-filter
    rules:
      - alert: ToolgateAuthzUnavailable
        expr: sum(rate(toolgate_requests{outcome="authz_unavailable"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Calls are refused because the authorization service does not answer.

      # A counter first appears with the value 1, which increase() alone would miss.
      - alert: ToolgateDrift
        expr: |
          sum by (tool) (
            increase(toolgate_drift[15m]) > 0
            or (toolgate_drift > 0 unless toolgate_drift offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: A server lists {{ $labels.tool }} differently. Run toolgate catalog diff.

      - alert: ToolgateManyRefusals
        expr: |
          sum(rate(toolgate_requests{outcome!~"allowed|redacted|repaired|logged|approval_required|would_be_approval_required|would_be_redacted|would_be_repaired"}[10m]))
            / sum(rate(toolgate_requests[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of requests are refused.

      - alert: ToolgateSensitiveData
        expr: |
          sum by (detector) (
            increase(toolgate_detections{outcome="refuse"}[15m]) > 0
            or (
              toolgate_detections{outcome="refuse"} > 0
              unless toolgate_detections{outcome="refuse"} offset 15m
            )
          )
        labels: {severity: warning}
        annotations:
          summary: The detector {{ $labels.detector }} has refused a message.

      - alert: ToolgateProxyBusy
        expr: sum(rate(toolgate_requests{outcome="proxy_busy"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A proxy holds as many bytes as limits.held_bytes allows.

      - alert: ToolgateReportsDropped
        expr: |
          sum(
            increase(toolgate_reports_dropped[15m]) > 0
            or (toolgate_reports_dropped > 0 unless toolgate_reports_dropped offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: Some of the filter's own decisions did not reach the audit chain.

  - name: toolgate-service
    rules:
      - alert: ToolgateStoreDown
        expr: toolgate_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service cannot write to its store, so it refuses every call.

      - alert: ToolgateReloadFailed
        expr: toolgate_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A new catalog or bundle was refused, and the old one is still in force.

      - alert: ToolgatePolicyErrors
        expr: sum(increase(toolgate_policy_errors_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A policy failed to evaluate, and its call was denied.

      # A replica that ends an outage hears of the losses before it is first scraped.
      - alert: ToolgateAuditEventsLost
        expr: |
          sum(
            increase(toolgate_audit_events_lost_total[15m]) > 0
            or (
              toolgate_audit_events_lost_total > 0
              unless toolgate_audit_events_lost_total offset 15m
            )
          )
        labels: {severity: warning}
        annotations:
          summary: A filter dropped audit events, or the service could not read them.

      - alert: ToolgateBreakGlass
        expr: max(toolgate_exceptions_active) > 0
        labels: {severity: info}
        annotations:
          summary: A break-glass exception is in force.

      - alert: ToolgateApprovalsWaiting
        expr: max(toolgate_approvals_pending) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Calls have waited for an approver for 15 minutes. Run toolgate approval list.

      - alert: ToolgateApprovalWebhookFailing
        expr: sum(increase(toolgate_approval_webhook_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Approvers were not told of a request.

      - alert: ToolgateLimitReached
        expr: |
          sum by (tool) (
            increase(toolgate_decisions_total{outcome="limit_reached"}[15m]) > 0
            or (
              toolgate_decisions_total{outcome="limit_reached"} > 0
              unless toolgate_decisions_total{outcome="limit_reached"} offset 15m
            )
          )
        labels: {severity: info}
        annotations:
          summary: A caller of {{ $labels.tool }} has reached a limit.
