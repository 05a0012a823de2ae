apiVersion: apps/v1
kind: Deployment
metadata:
  name: nearkin-api
  labels: &labels
    app.kubernetes.io/name: nearkin
    app.kubernetes.io/component: api
spec:
  replicas: 3
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: nearkin
          args: [serve, --no-background-worker]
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
