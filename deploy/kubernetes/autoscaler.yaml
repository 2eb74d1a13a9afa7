apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: envwire
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: envwire}
  minReplicas: 2
  maxReplicas: 32
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    # Rollouts pause during each training step, and a replica that goes costs its episodes a replay.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
