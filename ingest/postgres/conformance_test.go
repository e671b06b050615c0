package postgres

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/ingest/sourcetest"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startServer(t *testing.T, settings ...string) *rig.Postgres {
	t.Helper()
	if testing.Short() {
		t.Skip("needs PostgreSQL")
	}
	server, err := rig.StartPostgres(settings...)
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	// The suite connects thousands of times, and SCRAM is slow on purpose.
	check(t, server.WriteFile("pg_hba.conf", []byte("host all all 127.0.0.1/32 trust\n")))
	check(t, server.Exec("postgres", "SELECT pg_reload_conf()", "GRANT CREATE ON DATABASE postgres TO "+rig.User))
	return server
}

func TestConformance(t *testing.T) {
	sourcetest.Run(t, sourcetest.Subject{
		NewPlace:  func(t *testing.T) sourcetest.Place { return newPlace(t, startServer(t)) },
		NewServer: func(t *testing.T) sourcetest.Place { return newPlace(t, startServer(t)) },
	})
}

func newPlace(t *testing.T, server *rig.Postgres) sourcetest.Place {
	check(t, server.Exec("postgres", "CREATE SCHEMA place AUTHORIZATION "+rig.User))
	return sourcetest.Place{Connector: Connector, Schema: "place", Server: sqlServer{server}, Options: map[string]string{
		"hostname": "127.0.0.1", "port": strconv.Itoa(server.Port), "username": rig.User, "password": rig.Password,
		"tables": `postgres.place.\.*`, "slot.name": "place", "jdbc.properties.sslmode": "disable",
	}}
}

type sqlServer struct{ *rig.Postgres }

func (s sqlServer) run(statements ...string) error {
	return s.Exec("postgres", "SET ROLE "+rig.User+"; "+strings.Join(statements, "; "))
}

func (s sqlServer) Change(change schema.Change) error {
	define := func(column schema.Column) string {
		if column.Default != nil {
			return pgclient.Name(column.Name) + " int DEFAULT " + *column.Default
		}
		return pgclient.Name(column.Name) + " int"
	}
	table := pgclient.Name(change.After.ID.Parts()...)
	switch change.Kind {
	case schema.CreateTable:
		var parts []string
		for _, column := range change.After.Columns {
			parts = append(parts, define(column))
		}
		create := fmt.Sprintf("CREATE TABLE %s (%s)", table, strings.Join(parts, ", "))
		if key := change.After.PrimaryKey; len(key) > 0 {
			return s.run(create, "ALTER TABLE "+table+" ADD PRIMARY KEY ("+pgclient.Name(key[0])+")")
		}
		return s.run(create, "ALTER TABLE "+table+" REPLICA IDENTITY FULL")
	case schema.AddColumn:
		return s.run("ALTER TABLE " + table + " ADD " + define(change.Added()[0]))
	case schema.DropColumn:
		return s.run("ALTER TABLE " + table + " DROP " + pgclient.Name(change.Dropped()[0].Name))
	case schema.RenameColumn:
		rename := change.Renamed()[0]
		return s.run("ALTER TABLE " + table + " RENAME " + pgclient.Name(rename.From) + " TO " + pgclient.Name(rename.To))
	case schema.TruncateTable:
		return s.run("TRUNCATE " + table)
	default:
		return s.run("DROP TABLE " + table)
	}
}

func (s sqlServer) Write(table *schema.Table, changes []event.Change) error {
	equations := func(row []schema.Value, separator string) string {
		var parts []string
		for i, value := range row {
			parts = append(parts, fmt.Sprint(pgclient.Name(table.Columns[i].Name), " = ", value.Int()))
		}
		return strings.Join(parts, separator)
	}
	name := pgclient.Name(table.ID.Parts()...)
	var statements []string
	for _, change := range changes {
		var values []string
		for _, value := range change.After {
			values = append(values, fmt.Sprint(value.Int()))
		}
		oneRow := " WHERE ctid = (SELECT ctid FROM " + name + " WHERE " + equations(change.Before, " AND ") + " LIMIT 1)"
		statements = append(statements, map[string]string{
			"insert": "INSERT INTO " + name + " VALUES (" + strings.Join(values, ", ") + ")",
			"update": "UPDATE " + name + " SET " + equations(change.After, ", ") + oneRow,
			"delete": "DELETE FROM " + name + oneRow,
		}[change.Name()])
	}
	return s.run(statements...)
}
