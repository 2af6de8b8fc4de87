# One training run, less its name and arguments. base/unguided shows how to give it those.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
