# Scales on waiting calls too, for steps that block without using a CPU. It needs a custom metrics API, such as
# prometheus-adapter's, that gives envwire_queued_calls for each pod, summed over its pools.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: HorizontalPodAutoscaler, name: envwire}
    patch: |
      - op: add
        path: /spec/metrics/-
        value:
          type: Pods
          pods:
            metric: {name: envwire_queued_calls}
            target: {type: AverageValue, averageValue: "32"}
