apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector: {}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: prometheus}
      ports:
        - port: metrics
---
# Nothing may reach Grafana, which has no login, but `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prometheus
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: prometheus}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: grafana}
      ports:
        - port: http
