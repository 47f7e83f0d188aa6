apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - tenure.yaml
images:
  # No image is published: build one with `make image`, push it, and name it here.
  - name: tenure
    newName: registry.example.com/tenure
    newTag: 0.1.0
