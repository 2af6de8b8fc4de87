# Not a Job: an evicted actor exits with 0, which a Job would take for the end of the work and start no other.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: actor
  labels: {app.kubernetes.io/component: actor, stepwire/client: "true"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: actor}
  template:
    metadata:
      labels: {app.kubernetes.io/component: actor, stepwire/client: "true"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        # No probes: each of an actor's waits has a deadline, so one that is stuck exits.
        - name: client
          image: stepwire-trainer:0.1.0
          args: [actor, "--learner=learner:50061", --metrics-host=0.0.0.0, --metrics-port=9464]
          env:
            - {name: STEPWIRE_SERVER, value: "server:50051"}
            - {name: STEPWIRE_TOKEN_FILE, value: /secrets/token/token}
            - {name: STEPWIRE_CONNECT_TIMEOUT, value: "300"}
            - {name: STEPWIRE_LOG_FORMAT, value: json}
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /secrets/token, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: token
          secret: {secretName: token, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
