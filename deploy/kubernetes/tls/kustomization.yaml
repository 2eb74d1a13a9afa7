# Needs a Secret named envwire-tls with tls.crt, tls.key and ca.crt, as cert-manager makes them, for the name `envwire`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: deployment.yaml
