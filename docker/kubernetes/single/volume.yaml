# It must be a block device or a local disk: SQLite is not safe on a network file system.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nearkin
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
