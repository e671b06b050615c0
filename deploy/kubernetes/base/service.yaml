# Any stage's page shows the whole pipeline.
apiVersion: v1
kind: Service
metadata:
  name: jetcdc
spec:
  selector: {app.kubernetes.io/component: route}
  ports:
    - {name: http, port: 8080, targetPort: http}
