apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../run]
nameSuffix: -unguided
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata: {name: run}
      spec:
        template:
          spec:
            containers:
              - name: client
                args: [train, dqn, --env=stepwire/Lane-v0, --steps=1000000, --run-dir=/data/unguided, --auto-resume,
                       --metrics-host=0.0.0.0, --metrics-port=9464]
