apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-stage
spec:
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      # A Service named mysql would else set MYSQL_PORT, which is ${mysql.port}.
      enableServiceLinks: false
      # The sink commits before it exits.
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: jetcdc
          image: jetcdc
          env:
            - {name: JETCDC_NATS, value: "nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222"}
            - {name: JETCDC_USER, value: jetcdc}
            - {name: JETCDC_PASSWORD_FILE, value: /secrets/nats/nats-password}
            - {name: JETCDC_HTTP, value: "0.0.0.0:8080"}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/jetcdc}
            - {name: nats, mountPath: /secrets/nats}
            - {name: cache, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: pipeline, configMap: {name: jetcdc-pipeline}}
        - {name: nats, secret: {secretName: nats, items: [{key: nats-password, path: nats-password}]}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
