apiVersion: v1
kind: Namespace
metadata:
  name: stepwire
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # `enforce` sees only pods. This reports a Deployment or a Job when it is applied.
    pod-security.kubernetes.io/warn: restricted
