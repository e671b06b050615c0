package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// A statement that is logged in place of its rows may change more tables than it names: through a view, a trigger, a
// stored function or a foreign key. The server's catalog tells which, as far as the user can see it and nothing there
// has been replaced since. Else it may be any table in the databases that the binlog lists for the statement.

// dependencies is what the catalog says of the ways from one name to others.
type dependencies struct {
	// through is the end of the binlog before it was read. It has all that a statement up to there has used.
	through position
	// tables has what a change of each table or view may change or call, and routines the same for a call. A routine's
	// name is in lower case.
	tables, routines map[schema.ID][]mysqlddl.Name
	// hidden are the views whose definitions the user may not see.
	hidden map[schema.ID]bool
	// seesAll says that the user may see every table and routine, and seesTriggers every trigger too.
	seesAll, seesTriggers bool
	// triggered are the databases in which the server has loaded a trigger since triggeredSince. That is zero if unknown.
	triggered      map[string]bool
	triggeredSince time.Time
}

// missStatement takes DML or a call that was logged as a statement.
func (r *reader) missStatement(ctx context.Context, s *loggedStatement) error {
	isOutside := func(name mysqlddl.Name) bool { return !isSystemDatabase(name.Database) }
	changesSystem := s.Kind == mysqlddl.ChangeRows && !slices.ContainsFunc(s.Names, isOutside)
	suspects := slices.DeleteFunc(r.allFollowed(), func(t *table) bool { return !r.mayHaveUsed(s, t.ID.Schema) })
	linked := r.cascades.linkedIn(func(database string) bool { return r.mayHaveUsed(s, database) })
	if len(suspects)+len(linked) == 0 || changesSystem {
		return nil
	}
	reached, isComplete, err := r.reachOf(ctx, s)
	if err != nil {
		return err
	}
	for _, t := range linked {
		if reached[t.ID] || !isComplete {
			r.cascades.unindex(t)
		}
	}
	const logged = "and logged the statement instead of the rows; keep binlog_format at ROW"
	for _, t := range suspects {
		switch {
		case slices.ContainsFunc(s.Names, func(name mysqlddl.Name) bool { return r.idOf(name) == t.ID }):
			r.tracker.Miss(t.Table, fmt.Errorf("a session changed table %s %s", t.ID, logged))
		case reached[t.ID]:
			r.tracker.Miss(t.Table, fmt.Errorf("a session may have changed table %s through a view, a trigger, a function or a foreign key, %s", t.ID, logged))
		case !isComplete:
			r.tracker.Miss(t.Table, fmt.Errorf("a session may have changed table %s through a view, a trigger or a function that jetcdc cannot see, %s, "+
				"or GRANT SELECT, SHOW VIEW, TRIGGER ON *.* so that only the tables which they name are copied", t.ID, logged))
		}
	}
	return nil
}

func (r *reader) mayHaveUsed(s *loggedStatement, database string) bool {
	return s.databases == nil || slices.ContainsFunc(s.databases, func(used string) bool { return r.sameDatabase(used, database) })
}

// reachOf returns the tables that a statement may have changed, and whether those are surely all.
func (r *reader) reachOf(ctx context.Context, s *loggedStatement) (reached map[schema.ID]bool, isComplete bool, err error) {
	if r.dependencies == nil || !r.cursor.At.before(r.dependencies.through) {
		if r.dependencies, err = r.readDependencies(); err != nil {
			return nil, false, err
		}
		if err := r.lookAhead(ctx); err != nil {
			return nil, false, err
		}
	}
	d, called := r.dependencies, map[schema.ID]bool{}
	reached = map[schema.ID]bool{}
	isComplete = d.seesAll && r.ahead.replacedProgram.before(s.at)
	pending := slices.Clone(s.Names)
	call := func(name mysqlddl.Name) {
		if id := routineID(name); !called[id] {
			called[id] = true
			pending = append(pending, d.routines[id]...)
		}
	}
	for _, name := range mysqlddl.Mentioned(s.text, s.database, s.Mode) {
		call(name)
	}
	for len(pending) > 0 {
		name, id := pending[0], r.idOf(pending[0])
		pending = pending[1:]
		if reached[id] {
			continue
		}
		reached[id] = true
		call(name)
		pending = append(pending, d.tables[id]...)
		mayHideTriggers := r.tracker.Exists(id) && !d.seesTriggers && !d.hadNoTriggers(id.Schema, r.readThrough)
		if d.hidden[id] || mayHideTriggers || r.ahead.hasRemovedSince(id, s.at) {
			isComplete = false
		}
	}
	return reached, isComplete, nil
}

func routineID(name mysqlddl.Name) schema.ID {
	return schema.ID{Schema: strings.ToLower(name.Database), Name: strings.ToLower(name.Table)}
}

func (d *dependencies) hadNoTriggers(database string, at time.Time) bool {
	return !d.triggeredSince.IsZero() && !at.Before(d.triggeredSince) && !d.triggered[strings.ToLower(database)]
}

func (r *reader) readDependencies() (d *dependencies, err error) {
	d = &dependencies{tables: map[schema.ID][]mysqlddl.Name{}, routines: map[schema.ID][]mysqlddl.Name{}, hidden: map[schema.ID]bool{}}
	if d.through, err = r.server.position(); err != nil {
		return nil, err
	}
	rows, err := r.conn.query(`SELECT 'view', TABLE_SCHEMA, TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS
		UNION ALL SELECT 'trigger', EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, ACTION_STATEMENT FROM information_schema.TRIGGERS
		UNION ALL SELECT 'routine', ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES`)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		kind, name, text := row[0], mysqlddl.Name{Database: row[1], Table: row[2]}, row[3]
		mentioned := mysqlddl.Mentioned(text, name.Database, r.conn.dialect())
		switch id := r.idOf(name); {
		case kind == "routine":
			d.routines[routineID(name)] = append(d.routines[routineID(name)], mentioned...)
		case text == "":
			d.hidden[id] = true
		default:
			d.tables[id] = append(d.tables[id], mentioned...)
		}
	}
	// MariaDB shows the rules of a foreign key only to a user who may write.
	keys, err := r.conn.query(`SELECT DISTINCT k.REFERENCED_TABLE_SCHEMA, k.REFERENCED_TABLE_NAME, k.TABLE_SCHEMA, k.TABLE_NAME
		FROM information_schema.KEY_COLUMN_USAGE k LEFT JOIN information_schema.REFERENTIAL_CONSTRAINTS c USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME)
		WHERE k.REFERENCED_TABLE_NAME IS NOT NULL AND (c.DELETE_RULE IS NULL OR c.DELETE_RULE IN ('CASCADE', 'SET NULL') OR c.UPDATE_RULE IN ('CASCADE', 'SET NULL'))`)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		parent := r.idOf(mysqlddl.Name{Database: key[0], Table: key[1]})
		d.tables[parent] = append(d.tables[parent], mysqlddl.Name{Database: key[2], Table: key[3]})
	}
	grants, err := r.conn.query("SHOW GRANTS")
	if err != nil {
		return nil, err
	}
	d.seesAll = grantsEverywhere(grants, "SELECT")
	d.seesTriggers = grantsEverywhere(grants, "TRIGGER")
	if !d.seesAll || d.seesTriggers || r.conn.mariaDB {
		return d, nil
	}
	return d, d.readTriggered(r.conn)
}

func grantsEverywhere(grants [][]string, privilege string) bool {
	grant := regexp.MustCompile(`^GRANT (.*, ?)?(` + privilege + `|ALL PRIVILEGES)(,.*)? ON \*\.\* TO `)
	return slices.ContainsFunc(grants, func(row []string) bool { return grant.MatchString(row[0]) })
}

// readTriggered asks MySQL's performance schema, which names every trigger that has run, also to a user who may only read.
func (d *dependencies) readTriggered(conn *connection) error {
	status, err := conn.query(`SELECT MAX(IF(VARIABLE_NAME = 'Uptime', VARIABLE_VALUE, NULL)) FROM performance_schema.global_status
		HAVING @@performance_schema AND @@performance_schema_max_program_instances <> 0
		AND MAX(IF(VARIABLE_NAME = 'Performance_schema_program_lost', VARIABLE_VALUE, NULL)) = '0'`)
	if len(status) == 0 || isDenial(err) {
		return skipDenial(err)
	}
	programs, err := conn.query("SELECT DISTINCT LOWER(OBJECT_SCHEMA) FROM performance_schema.events_statements_summary_by_program WHERE OBJECT_TYPE = 'TRIGGER'")
	if err != nil {
		return skipDenial(err)
	}
	d.triggered = map[string]bool{}
	for _, row := range programs {
		d.triggered[row[0]] = true
	}
	uptime, err := strconv.Atoi(status[0][0])
	d.triggeredSince = time.Now().Add(-time.Duration(uptime) * time.Second)
	return err
}

func skipDenial(err error) error {
	if isDenial(err) {
		return nil
	}
	return err
}
