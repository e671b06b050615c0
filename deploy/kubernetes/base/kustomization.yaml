# A Deployment for each stage. docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [stages.yaml, service.yaml]
patches:
  - path: every-stage.yaml
    target: {kind: Deployment}
labels:
  - pairs: {app.kubernetes.io/name: jetcdc}
    includeSelectors: true
images:
  - {name: jetcdc, newName: registry.example.com/jetcdc, newTag: latest}
configMapGenerator:
  - name: jetcdc-pipeline
    files: [pipeline.yaml]
