apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../run]
nameSuffix: -guided
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata: {name: run}
      spec:
        template:
          spec:
            # Records on a private server of its own, so it needs no credentials.
            initContainers:
              - name: record
                image: stepwire-trainer:0.1.0
                args: [record, --env=stepwire/Lane-v0, --policy=expert, --episodes=10, --out=/tmp/demos]
                resources:
                  requests: {cpu: 500m, memory: 512Mi}
                  limits: {memory: 1Gi}
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                volumeMounts:
                  - {name: tmp, mountPath: /tmp}
            containers:
              - name: client
                args: [train, dqn, --env=stepwire/Lane-v0, --steps=1000000, --run-dir=/data/guided, --auto-resume,
                       --metrics-host=0.0.0.0, --metrics-port=9464, --demos=/tmp/demos]
