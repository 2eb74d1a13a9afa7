# See docs/deployment.md. Make the two secrets, name your image, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

images:
  - name: envwire
    newName: registry.example.com/envwire
    newTag: 0.1.0

resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml

components:
  # - tls
  # - queue-scaling

labels:
  - pairs: {app.kubernetes.io/name: envwire}
    includeSelectors: true

configMapGenerator:
  - name: envwire
    files: [catalogue.toml]

# Two, as trainers get only the token. They refer to it by name, so that one has no hash after it.
secretGenerator:
  - name: envwire-key
    files: [ENVWIRE_KEY=secrets/key]
  - name: envwire-token
    files: [ENVWIRE_TOKEN=secrets/token]
    options: {disableNameSuffixHash: true}
