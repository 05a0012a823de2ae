# What both layouts share. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
images:
  - name: nearkin
    newName: nearkin # the name under which you pushed the image
    newTag: latest
patches:
  - path: restrictions.yaml
    target:
      kind: Deployment
  - path: api.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component=api
