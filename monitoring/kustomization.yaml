# The files that Compose mounts, as ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [dashboards]
configMapGenerator:
  - {name: alerts, files: [alerts.yml]}
  - {name: grafana-settings, envs: [grafana/settings.env]}
  - {name: grafana-datasources, files: [grafana/datasources.yml]}
  - {name: grafana-providers, files: [grafana/providers.yml]}
