# A Prometheus configuration for proxies and the service.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: envoy
    metrics_path: /stats/prometheus
    static_configs:
      - targets: ["127.0.0.1:9901"]
    # For a bootstrap without Toolgate's stats_tags, such as Istio's: moves labels out of names.
    metric_relabel_configs:
      - source_labels: [__name__]
        regex: &decision toolgate_(requests|results)_outcome_((?:would_be_)?.+?)_tool_(.+)
        target_label: outcome
        replacement: $2
      - {source_labels: [__name__], regex: *decision, target_label: tool, replacement: $3}
      - {source_labels: [__name__], regex: *decision, target_label: __name__, replacement: toolgate_$1}
      - {source_labels: [__name__], regex: &drift toolgate_drift_tool_(.+), target_label: tool}
      - {source_labels: [__name__], regex: *drift, target_label: __name__, replacement: toolgate_drift}

  - job_name: toolgate
    static_configs:
      - targets: ["127.0.0.1:9192"]
