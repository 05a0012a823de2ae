apiVersion: apps/v1
kind: Deployment
metadata:
  name: nearkin
  labels: &labels
    app.kubernetes.io/name: nearkin
    app.kubernetes.io/component: api
spec:
  replicas: 1
  strategy:
    type: Recreate # two pods on different nodes cannot share the volume
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: nearkin
          args: [serve]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: nearkin
