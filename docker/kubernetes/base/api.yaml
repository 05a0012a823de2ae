# For the pods that serve requests.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 40 # the drain, 20 for requests in flight, and 10 more
      containers:
        - name: nearkin
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: NEARKIN_API_KEY
              valueFrom:
                secretKeyRef:
                  name: nearkin-key
                  key: NEARKIN_API_KEY
            - name: NEARKIN_DRAIN_SECONDS
              value: "10"
          startupProbe: # the catalogue is migrated before the port opens
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5 # it waits 3 seconds for the database
