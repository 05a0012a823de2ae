# One pod, with SQLite and the files on its volume. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - volume.yaml
components:
  - ../base
secretGenerator:
  - name: nearkin-key
    envs: [key.env]
