package e2e

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// testAlibabaKafkaPipelines runs the Kafka pipelines of Alibaba's DLF manual, with their keys and values.
func (l lakehouse) testAlibabaKafkaPipelines() {
	const (
		source = `source:
  type: kafka
  name: Kafka Source
  properties.bootstrap.servers: ${kafka.bootstrap.servers}
  topic: inventory
  scan.startup.mode: earliest-offset
`
		logs = `  value.format: json
  json.infer-schema.flatten-nested-columns.enable: true
  ingestion.ignore-errors: true
  ingestion.error-tolerance.max-count: 100
`
		keyedSink = `
sink:
  type: iceberg
  using.built-in-catalog: catalog_name

transform:
  - source-table: \.*.\.*
    projection: \*
    primary-keys: id
`
		collector = `
pipeline:
  dirty-data.collector:
    name: Logger Dirty Data Collector
    type: logger
`
	)
	l.startDLF("s3")
	begin := func(pipeline string) *broker {
		b := l.kafka(kfake.SeedTopics(2, "inventory"))
		l.flags = []string{"--data-dir", l.TempDir(), "--set", "kafka.bootstrap.servers=" + b.Address()}
		l.writeFile("pipeline.yaml", source+pipeline)
		return b
	}
	expect := func(name, columns string, rows ...string) {
		l.Helper()
		got, err := l.in(l.reading)(name)
		l.must(err)
		if difference := rig.Difference(name, got.Rows, rows); difference != "" || strings.Join(got.Columns, " ") != columns {
			l.Fatalf("%s has the columns %v; %s", name, got.Columns, difference)
		}
	}

	l.database = "shop"
	b := begin("  value.format: debezium-json\n  debezium-json.distributed-tables: true\n" + keyedSink)
	b.produce("inventory", 0, debezium("r", "customers", "null", `{"id":1,"name":"Ada"}`), debezium("c", "products", "null", `{"id":1,"price":9.5}`),
		debezium("u", "customers", `{"id":1,"name":"Ada"}`, `{"id":1,"name":"Ada L."}`), debezium("d", "products", `{"id":1}`, "null"))
	b.produce("inventory", 1, debezium("c", "products", "null", `{"id":2,"price":3}`), debezium("c", "customers", "null", `{"id":2,"name":"Bo","vip":true}`))
	l.catchUp()
	expect("customers", "id name vip", `[1,"Ada L.",null]`, `[2,"Bo",1]`)
	expect("products", "id price", `[2,3.0]`)

	l.database = "test_database"
	b = begin(logs + keyedSink + "\nroute:\n  - source-table: inventory\n    sink-table: test_database.inventory\n" + collector)
	values := []string{`{"junk":"before any table"}`, `{"id":1,"item":{"name":"bolt","size":{"mm":4}}}`}
	for n := range 99 {
		values = append(values, [...]string{`{"id":`, `not json`, `{"junk":1}`, `{"id":null}`}[n%4])
	}
	b.produce("inventory", 0, append(values, `{"id":2,"item":{"name":"nut"}}`)...)
	if log := l.catchUp().stderr.String(); strings.Count(log, "skipped a dirty record") != 100 || !strings.Contains(log, "not json") {
		l.Fatal("the log is\n", log)
	}
	b.produce("inventory", 0, `{"id":1,"item":{"name":"screw"}}`, "the 101st", `{"id":3}`)
	for range 2 {
		l.expectStop("topic inventory, partition 0, offset 103", "dirty record 101", "max-count is 100")
	}
	expect("inventory", "id item.name item.size.mm", `[1,"screw",null]`, `[2,"nut",null]`)
	if kept := l.dirty(); len(kept) != 100 || l.status().Skipped != 100 {
		l.Fatalf("%d records are kept, and the status is %+v", len(kept), l.status())
	}
	l.dropFromCatalog("inventory")

	routes := "\nroute:\n"
	for _, name := range []string{"inventory", "customer", "user"} {
		routes += fmt.Sprintf("  - source-table: ods.%s\n    sink-table: test_database.%[1]s\n", name)
	}
	b = begin(logs + "  json.decode.parser-table-id.fields: databaseName,tableName\n" + keyedSink + routes + collector)
	b.produce("inventory", 1, `{"databaseName":"ods","tableName":"inventory","id":1,"count":5}`, `{"databaseName":"ods","tableName":"customer","id":1}`,
		`{"databaseName":"ods","id":9}`, `{"databaseName":"ods","tableName":"user","id":"u1"}`, `{"databaseName":"ods","tableName":"inventory","id":1,"count":6}`)
	l.catchUp()
	expect("inventory", "databaseName tableName id count", `["ods","inventory",1,6]`)
	expect("customer", "databaseName tableName id", `["ods","customer",1]`)
	expect("user", "databaseName tableName id", `["ods","user","u1"]`)
	if status := l.status(); status.Skipped != 1 || status.Unplaced != 1 {
		l.Fatalf("the status is %+v", status)
	}
}
