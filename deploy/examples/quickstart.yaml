# From the root of the repository: go run ./cmd/jetcdc run deploy/examples/quickstart.yaml
source:
  type: file
  path: deploy/examples/orders.jsonl

transform:
  - source-table: shop.orders
    projection: \*, price * quantity AS total

sink:
  type: iceberg
  catalog.properties.warehouse: warehouse
