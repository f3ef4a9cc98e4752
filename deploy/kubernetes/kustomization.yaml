# Put your own names in this file, and make the secret that docs/operating.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: vestige
resources: [keys.yaml, web.yaml, workers.yaml]

images:
  - {name: vestige-web, newTag: 0.3.0}
  - {name: vestige-cpu, newTag: 0.3.0}
  - {name: vestige-cuda, newTag: 0.3.0}

configMapGenerator:
  - name: vestige
    literals:
      - VESTIGE_PUBLIC_URL=https://privacy.example.org
      - VESTIGE_BUCKET_URL=https://s3.example.org/vestige

patches:
  - path: every-pod.yaml
    target: {kind: Deployment}
  - target: {kind: Ingress}
    patch: |-
      - {op: add, path: /spec/rules/0/host, value: privacy.example.org}
      - {op: add, path: /spec/tls/0/hosts, value: [privacy.example.org]}
