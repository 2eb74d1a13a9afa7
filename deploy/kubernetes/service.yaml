# Headless: the name resolves to every ready pod, and a client of dns:///envwire:50051 balances over them itself.
apiVersion: v1
kind: Service
metadata:
  name: envwire
spec:
  clusterIP: None
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
