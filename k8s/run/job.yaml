apiVersion: batch/v1
kind: Job
metadata:
  name: run
  labels: {app.kubernetes.io/component: trainer, stepwire/client: "true"}
spec:
  backoffLimit: 6
  # A run folder has one writer, so the next pod waits until the last has saved and gone.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore  # An eviction does not count against backoffLimit.
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob  # Bad input stays bad.
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/component: trainer, stepwire/client: "true"}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60  # To write a checkpoint, with its replay.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: client
          image: stepwire-trainer:0.1.0
          env:
            - {name: STEPWIRE_SERVER, value: "server:50051"}
            - {name: STEPWIRE_TOKEN_FILE, value: /secrets/token/token}
            - {name: STEPWIRE_CONNECT_TIMEOUT, value: "300"}
            - {name: STEPWIRE_LOG_FORMAT, value: json}
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /secrets/token, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: token
          secret: {secretName: token, defaultMode: 0440}
        - name: data
          persistentVolumeClaim: {claimName: run}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: run
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}  # Two checkpoints stand side by side while one replaces the other.
