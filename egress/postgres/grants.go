package postgres

import (
	"context"
	"fmt"

	"github.com/jetcdc/jetcdc/internal/finding"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
)

// right is something that the user must be allowed.
type right struct {
	// query has a row that is true if the user is.
	query string
	// purpose completes "the user may not", and grant is the statement that allows it.
	purpose, grant string
}

// check names the grants that are lacking, each only once.
func (in *inspector) check(ctx context.Context, rights ...right) (hasAll bool, err error) {
	hasAll = true
	for _, next := range rights {
		has, err := in.conn.holds(ctx, next.query)
		if err != nil {
			return false, err
		}
		if !has && !in.granted[next.grant] {
			in.granted[next.grant] = true
			in.found.Addf(finding.Failure, "username", "the user may not %s; run: %s;", next.purpose, next.grant)
		}
		hasAll = hasAll && has
	}
	return hasAll, nil
}

func (in *inspector) user() string { return pgclient.Name(in.sink.server.User) }

// schemaRights are those for using a schema's tables, and for creating one there or, if need be, the schema itself.
func (in *inspector) schemaRights(ctx context.Context, name string, creates bool) ([]right, error) {
	creation, err := schemaCreation(ctx, in.conn, name)
	if err != nil {
		return nil, err
	}
	if creation != nil {
		database := in.sink.server.Database
		if in.sink.isHologres() {
			database = in.sink.hologres.database()
		}
		return []right{{
			"SELECT has_database_privilege(current_database(), 'CREATE')", "create the schema " + schema.Quote(name),
			fmt.Sprintf("GRANT CREATE ON DATABASE %s TO %s", pgclient.Name(database), in.user()),
		}}, nil
	}
	ofSchema := func(privilege, purpose string) right {
		return right{
			fmt.Sprintf("SELECT has_schema_privilege(%s)", literals(name, privilege)), purpose + " the schema " + schema.Quote(name),
			fmt.Sprintf("GRANT %s ON SCHEMA %s TO %s", privilege, pgclient.Name(name), in.user()),
		}
	}
	rights := []right{ofSchema("USAGE", "use")}
	if creates {
		rights = append(rights, ofSchema("CREATE", "create tables in"))
	}
	return rights, nil
}

func (in *inspector) checkStoreRights(ctx context.Context) (hasAll bool, err error) {
	store := in.sink.store
	// Hologres needs a ticket there for each change of columns.
	rights, err := in.schemaRights(ctx, store.schema, !in.hasStore || in.sink.isHologres())
	if err != nil {
		return false, err
	}
	if !in.hasStore {
		return in.check(ctx, rights...)
	}
	for _, name := range []string{"jetcdc_marks", "jetcdc_runs", "jetcdc_eras"} {
		rights = append(rights, right{
			"SELECT has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE') FROM " + classNamed(store.schema, name),
			"write jetcdc's own tables", fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s, %s, %s TO %s", store.marks(), store.runs(), store.eras(), in.user()),
		})
	}
	return in.check(ctx, rights...)
}

// checkTableRights wants the user to own a table that exists, since only an owner may alter it.
func (in *inspector) checkTableRights(ctx context.Context, id schema.ID) (hasAll bool, err error) {
	// A change of key makes an index or a table beside this one.
	rights, err := in.schemaRights(ctx, schemaOf(id), true)
	if err != nil {
		return false, err
	}
	exists, err := in.conn.holds(ctx, "SELECT true FROM "+classNamed(schemaOf(id), id.Name))
	if err != nil {
		return false, err
	}
	if exists {
		rights = append(rights, right{
			"SELECT pg_has_role(c.relowner, 'USAGE') FROM " + classNamed(schemaOf(id), id.Name), "alter table " + id.String(),
			fmt.Sprintf("ALTER TABLE %s OWNER TO %s", quotedName(id), in.user()),
		})
	}
	return in.check(ctx, rights...)
}
