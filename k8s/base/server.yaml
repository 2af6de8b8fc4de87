apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  labels: {app.kubernetes.io/component: server}
spec:
  # No `replicas`: the autoscaler owns that number, and each apply would reset it.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/component: server}
    spec:
      # Longer than --grace. No preStop pause is needed: a draining server refuses new clients, which try another.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: server}
      containers:
        - name: server
          image: stepwire-server:0.1.0
          args: [serve, --host=0.0.0.0, --token-file=/secrets/token/token, --grace=20]
          env:
            - {name: STEPWIRE_LOG_FORMAT, value: json}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # Native gRPC probes cannot speak TLS, so these use the metrics port.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            # Each session has a worker process, of 6 MiB or more. Sessions are refused when this memory runs short.
            limits: {cpu: "2", memory: 2Gi}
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
---
# Headless, so that the name resolves to every ready replica and clients spread their sessions themselves.
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: server}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: server
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: server}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: server
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: server}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      # One at a time, because each one that goes makes its clients move.
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}
