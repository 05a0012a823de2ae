# Three APIs and two workers, on a Postgres and a bucket of yours. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
  - worker.yaml
  - disruptions.yaml
components:
  - ../base
secretGenerator:
  - name: nearkin-key
    envs: [key.env]
  - name: nearkin-store
    envs: [store.env]
