apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../run]
nameSuffix: -learner
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: run
        labels: {app.kubernetes.io/component: learner}
      spec:
        template:
          metadata:
            labels: {app.kubernetes.io/component: learner}
          spec:
            containers:
              - name: client
                args: [learner, dqn, --env=stepwire/Lane-v0, --steps=1000000, --run-dir=/data/actors, --auto-resume,
                       --metrics-host=0.0.0.0, --metrics-port=9464, --listen.host=0.0.0.0]
                ports:
                  - {name: grpc, containerPort: 50061}
                readinessProbe:
                  tcpSocket: {port: grpc}
                  periodSeconds: 5
