source:
  type: mysql
  hostname: db.example.com
  port: 3306
  username: cdc
  password: ${mysql.password}
  tables: shop.\.*

sink:
  type: iceberg
  catalog.properties.warehouse: /data/warehouse

pipeline:
  name: shop
  parallelism: 2
  local-time-zone: UTC
