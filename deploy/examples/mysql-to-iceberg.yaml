# MYSQL_PASSWORD=… jetcdc run mysql-to-iceberg.yaml --set mysql.port=3306 --set warehouse=warehouse
source:
  type: mysql
  hostname: 127.0.0.1
  port: ${mysql.port}
  username: cdc
  password: ${mysql.password}
  tables: shop.\.*

sink:
  type: iceberg
  catalog.properties.warehouse: ${warehouse}
  sink.commit.interval: 1s

pipeline:
  name: shop
