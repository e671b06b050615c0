# Three NATS nodes and a service for each stage. docs/deploying.md has the steps.
name: jetcdc

x-nats: &nats
  image: nats:2.15.3
  restart: unless-stopped
  environment:
    NATS_ROUTE_LISTEN: 0.0.0.0:6222
  configs:
    - {source: cluster.conf, target: /etc/nats/cluster.conf}
  secrets:
    - {source: secrets.conf, target: /etc/nats/secrets.conf}

x-stage: &stage
  image: jetcdc
  pull_policy: never
  restart: unless-stopped
  # The sink commits before it exits.
  stop_grace_period: 2m
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  environment: &environment
    JETCDC_NATS: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
    JETCDC_USER: jetcdc
    JETCDC_PASSWORD_FILE: /run/secrets/nats-password
    JETCDC_HTTP: 0.0.0.0:8080
  configs:
    - {source: pipeline.yaml, target: /etc/jetcdc/pipeline.yaml}
  secrets: [nats-password]

services:
  nats-1:
    <<: *nats
    command: --config /etc/nats/cluster.conf --name nats-1 --addr 0.0.0.0 --store_dir /data
    volumes: [nats-1:/data]
  nats-2:
    <<: *nats
    command: --config /etc/nats/cluster.conf --name nats-2 --addr 0.0.0.0 --store_dir /data
    volumes: [nats-2:/data]
  nats-3:
    <<: *nats
    command: --config /etc/nats/cluster.conf --name nats-3 --addr 0.0.0.0 --store_dir /data
    volumes: [nats-3:/data]

  capture:
    <<: *stage
    command: run /etc/jetcdc/pipeline.yaml --stage capture
    environment:
      <<: *environment
      MYSQL_PASSWORD_FILE: /run/secrets/mysql-password
    secrets: [nats-password, mysql-password]
  route:
    <<: *stage
    command: run /etc/jetcdc/pipeline.yaml --stage route
    # Any stage's page shows the whole pipeline.
    ports: [127.0.0.1:8080:8080]
  transform:
    <<: *stage
    command: run /etc/jetcdc/pipeline.yaml --stage transform
  schema-evolve:
    <<: *stage
    command: run /etc/jetcdc/pipeline.yaml --stage schema-evolve
  sink:
    <<: *stage
    command: run /etc/jetcdc/pipeline.yaml --stage sink
    volumes: [lake:/data]

configs:
  cluster.conf: {file: ../nats/cluster.conf}
  pipeline.yaml: {file: pipeline.yaml}

secrets:
  secrets.conf: {file: secrets/secrets.conf}
  nats-password: {file: secrets/nats-password}
  mysql-password: {file: secrets/mysql-password}

volumes:
  nats-1:
  nats-2:
  nats-3:
  lake:
