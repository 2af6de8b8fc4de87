apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stepwire
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [server, trainer, learner, actor]}
  podMetricsEndpoints:
    - port: metrics
      interval: 5s
      # The alerts and dashboards go by these names of jobs.
      relabelings:
        - {targetLabel: job, replacement: stepwire-client}
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          regex: server
          targetLabel: job
          replacement: stepwire-server
        - sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: operator-metrics
spec:
  podSelector: {}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: metrics
