source:
  type: mysql
  hostname: db.example.com
  port: 3306
  username: cdc
  password: ${mysql.password}
  tables: shop.\.*

sink:
  type: iceberg
  catalog.properties.type: rest
  catalog.properties.uri: https://catalog.example.com
  catalog.properties.warehouse: analytics
  catalog.properties.token: ${catalog.token}

pipeline:
  name: shop
  parallelism: 2
  local-time-zone: UTC
