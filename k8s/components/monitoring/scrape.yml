global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [/etc/stepwire/alerts.yml]
scrape_configs:
  - job_name: stepwire-client
    kubernetes_sd_configs:
      - role: pod
        namespaces: {own_namespace: true}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_phase]
        regex: metrics;Running
        action: keep
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
        regex: server
        target_label: job
        replacement: stepwire-server
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
