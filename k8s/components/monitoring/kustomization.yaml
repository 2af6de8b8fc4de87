# A Prometheus and a Grafana of our own, for a cluster that has none.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../../../monitoring
  - prometheus.yaml
  - grafana.yaml
  - network.yaml
configMapGenerator:
  - name: prometheus
    files: [prometheus.yml=scrape.yml]
