# For every pod: no root, no privileges, and nothing to write to but /data.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      shareProcessNamespace: true # so that the pod has an init, which reaps orphans
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # or each start would open the files to the group
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: nearkin
          image: nearkin
          env:
            # A volume's top folder belongs to root, so Nearkin could not make it private.
            - name: NEARKIN_DATA_DIR
              value: /data/nearkin
          volumeMounts:
            - name: data
              mountPath: /data
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
