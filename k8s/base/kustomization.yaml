# Servers and two runs. The Secret `token` is yours to create: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stepwire
resources:
  - namespace.yaml
  - server.yaml
  - network.yaml
  - guided
  - unguided
