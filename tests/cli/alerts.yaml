# For `promtool test rules`.
rule_files: [../../envoy/alerts.yaml]
tests:
  - name: a healthy deployment raises nothing
    interval: 1m
    input_series:
      - {series: 'toolgate_requests{outcome="allowed",tool="a"}', values: 0+100x30}
      - {series: 'toolgate_requests{outcome="repaired",tool="a"}', values: 0+100x30}
      - {series: 'toolgate_requests{outcome="policy_deny",tool="a"}', values: 0+1x30}
      - {series: 'toolgate_drift{tool="a"}', values: 1x30}
      - {series: toolgate_reports_dropped, values: 1x30}
      - {series: toolgate_store_up, values: 1x30}
      - {series: toolgate_last_reload_successful, values: 1x30}
      - {series: toolgate_policy_errors_total, values: 0x30}
      - {series: toolgate_audit_events_lost_total, values: 3x30}
      - {series: toolgate_exceptions_active, values: 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: each fault raises its alert, even from a counter that has just appeared
    interval: 1m
    input_series:
      - {series: 'toolgate_requests{outcome="authz_unavailable",tool="a"}', values: 0+1x30}
      - {series: 'toolgate_requests{outcome="proxy_busy",tool="_none"}', values: 0+1x30}
      - {series: 'toolgate_drift{tool="a"}', values: _x28 1 1 1}
      - {series: toolgate_reports_dropped, values: _x28 1 1 1}
      - {series: toolgate_store_up, values: 0x30}
      - {series: toolgate_last_reload_successful, values: 0x30}
      - {series: toolgate_policy_errors_total, values: 0+1x30}
      - {series: toolgate_audit_events_lost_total, values: _x28 3 3 3}
      - {series: toolgate_exceptions_active, values: 1x30}
      - {series: 'toolgate_detections{outcome="refuse",detector="secret"}', values: _x28 1 1 1}
      - {series: 'toolgate_decisions_total{outcome="limit_reached",tool="a"}', values: _x28 1 1 1}
      - {series: toolgate_approvals_pending, values: 1x30}
      - {series: toolgate_approval_webhook_failures_total, values: 0+1x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{value: 14}]

  - name: one lost event raises an alert for 15 minutes
    interval: 1m
    input_series:
      - {series: toolgate_audit_events_lost_total, values: 0x19 1x20}
    alert_rule_test:
      - {alertname: ToolgateAuditEventsLost, eval_time: 19m, exp_alerts: []}
      - alertname: ToolgateAuditEventsLost
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A filter dropped audit events, or the service could not read them.
      - {alertname: ToolgateAuditEventsLost, eval_time: 36m, exp_alerts: []}
