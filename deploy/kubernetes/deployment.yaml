apiVersion: apps/v1
kind: Deployment
metadata:
  name: envwire
spec:
  # No `replicas`: each apply would undo the autoscaler's choice.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  minReadySeconds: 35  # Cluster DNS may be cached for 30 seconds, and clients must find a new pod before an old one goes.
  selector:
    matchLabels: {app.kubernetes.io/name: envwire}
  template:
    metadata:
      labels: {app.kubernetes.io/name: envwire}
    spec:
      terminationGracePeriodSeconds: 65  # 5 more than --grace.
      shareProcessNamespace: true  # The pod's first process then reaps what a killed worker leaves behind.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: envwire}
      containers:
        - name: envwire
          image: envwire
          args: [--config=/etc/envwire/catalogue.toml, --metrics=0.0.0.0:9090, --log-format=json, --grace=60]
          envFrom:
            - secretRef: {name: envwire-key}
            - secretRef: {name: envwire-token}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}  # A scrape needs the token.
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 16Gi}  # Above workers × memory_mb, so that envwire ends a greedy worker before the kernel ends the pod.
          # The port opens once every pool has loaded. That service is SERVING while any pool can start a worker.
          startupProbe:
            grpc: {port: 50051, service: envwire.v1.EnvironmentService}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 125  # Beyond a pool's start_timeout.
          readinessProbe:
            grpc: {port: 50051, service: envwire.v1.EnvironmentService}
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            grpc: {port: 50051, service: envwire.v1.EnvironmentService}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: catalogue, mountPath: /etc/envwire, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: catalogue
          configMap: {name: envwire}
        - name: tmp
          emptyDir: {}
