apiVersion: v1
kind: Service
metadata:
  name: nearkin
spec:
  selector:
    app.kubernetes.io/name: nearkin
    app.kubernetes.io/component: api
  ports:
    - name: http
      port: 8000
      targetPort: http
