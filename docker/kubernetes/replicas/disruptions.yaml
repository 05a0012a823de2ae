apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nearkin-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nearkin
      app.kubernetes.io/component: api
