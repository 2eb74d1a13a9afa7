apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: envwire
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: envwire}
