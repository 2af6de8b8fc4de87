# For Compose. That for Kubernetes is k8s/components/monitoring/scrape.yml.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  # Listed by name, because a stopped container leaves DNS and would vanish rather than show as down.
  - job_name: stepwire-server
    static_configs:
      - targets: ["server-1:9464", "server-2:9464"]
  - job_name: stepwire-client
    dns_sd_configs:
      # AAAA on a network with no IPv4. With both types, a dual-stack client would be counted twice.
      - {names: [clients], type: A, port: 9464, refresh_interval: 5s}
