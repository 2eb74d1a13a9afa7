apiVersion: apps/v1
kind: Deployment
metadata:
  name: envwire
spec:
  template:
    spec:
      securityContext:
        fsGroup: 10001  # The image's group, which may then read the key.
      containers:
        - name: envwire
          env:
            - {name: ENVWIRE_TLS_CERT, value: /run/tls/tls.crt}
            - {name: ENVWIRE_TLS_KEY, value: /run/tls/tls.key}
            # For the probes.
            - {name: ENVWIRE_TLS_CA, value: /run/tls/ca.crt}
            - {name: ENVWIRE_TLS_SERVER_NAME, value: envwire}
          # On most clusters the kubelet's gRPC probe has no TLS, so the image's health check makes the same call.
          startupProbe: {grpc: null, exec: {command: [python3, /opt/envwire/health.py]}}
          readinessProbe: {grpc: null, exec: {command: [python3, /opt/envwire/health.py]}}
          livenessProbe: {grpc: null, exec: {command: [python3, /opt/envwire/health.py]}}
          volumeMounts:
            - {name: tls, mountPath: /run/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: envwire-tls, defaultMode: 0440}
