apiVersion: apps/v1
kind: Deployment
metadata:
  name: nearkin-worker
  labels: &labels
    app.kubernetes.io/name: nearkin
    app.kubernetes.io/component: worker
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: nearkin
          args: [worker]
          envFrom:
            - secretRef:
                name: nearkin-store
          env:
            - name: NEARKIN_MAX_CACHE_BYTES
              value: "17179869184" # 16 GiB, within the volume's limit
          resources:
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 20Gi}
            limits: {cpu: "2", memory: 4Gi}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 20Gi} # only a cache
