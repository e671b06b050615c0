# What the stages have in common is in every-stage.yaml. No replica count is given, so that kubectl scale lasts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jetcdc-capture
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: capture}
  template:
    metadata:
      labels: {app.kubernetes.io/component: capture}
    spec:
      containers:
        - name: jetcdc
          args: [run, /etc/jetcdc/pipeline.yaml, --stage, capture]
          env:
            - {name: MYSQL_PASSWORD_FILE, value: /secrets/source/mysql-password}
          volumeMounts:
            - {name: source, mountPath: /secrets/source}
      volumes:
        - {name: source, secret: {secretName: jetcdc-source}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jetcdc-route
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: route}
  template:
    metadata:
      labels: {app.kubernetes.io/component: route}
    spec:
      containers:
        - name: jetcdc
          args: [run, /etc/jetcdc/pipeline.yaml, --stage, route]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jetcdc-transform
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: transform}
  template:
    metadata:
      labels: {app.kubernetes.io/component: transform}
    spec:
      containers:
        - name: jetcdc
          args: [run, /etc/jetcdc/pipeline.yaml, --stage, transform]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jetcdc-schema-evolve
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: schema-evolve}
  template:
    metadata:
      labels: {app.kubernetes.io/component: schema-evolve}
    spec:
      containers:
        - name: jetcdc
          args: [run, /etc/jetcdc/pipeline.yaml, --stage, schema-evolve]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jetcdc-sink
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: sink}
  template:
    metadata:
      labels: {app.kubernetes.io/component: sink}
    spec:
      containers:
        - name: jetcdc
          args: [run, /etc/jetcdc/pipeline.yaml, --stage, sink]
          env:
            - {name: CATALOG_TOKEN_FILE, value: /secrets/sink/catalog-token}
          volumeMounts:
            - {name: sink, mountPath: /secrets/sink}
      volumes:
        - {name: sink, secret: {secretName: jetcdc-sink}}
