apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: dashboards
    files: [fleet.json, training.json]
    options:
      # Grafana's sidecar loads every ConfigMap with this label, so old versions must not pile up under other names.
      labels: {grafana_dashboard: "1"}
      disableNameSuffixHash: true
