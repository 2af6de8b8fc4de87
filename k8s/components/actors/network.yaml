apiVersion: v1
kind: Service
metadata:
  name: learner
spec:
  selector: {app.kubernetes.io/component: learner}
  ports:
    - {name: grpc, port: 50061, targetPort: grpc}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: learner
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: learner}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: actor}
      ports:
        - port: grpc
