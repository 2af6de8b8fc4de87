# One run as a learner and any number of actors.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - learner
  - network.yaml
  - actor.yaml
