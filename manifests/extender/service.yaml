apiVersion: v1
kind: Service
metadata:
  name: loadline
  namespace: loadline-system
spec:
  selector:
    app.kubernetes.io/name: loadline
  ports:
    - name: web
      port: 8888
      targetPort: web
