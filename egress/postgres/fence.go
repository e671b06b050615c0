package postgres

import (
	"context"
	"fmt"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
)

// fence gives a table's entry a new revision, and holds it to the end of the transaction. It fails with
// egress.ErrConflict unless the entry has the given revision, or with the empty one, unless there is none.
func (s store) fence(ctx context.Context, conn *connection, id schema.ID, revision string) (next string, err error) {
	next = newToken()
	statement := fmt.Sprintf("UPDATE %s SET revision = %s WHERE %s AND revision = %s", s.marks(), literals(next), isMarkOf(id), literals(revision))
	if revision == "" {
		statement = fmt.Sprintf("INSERT INTO %s (schema_name, table_name, revision, format_version, record) VALUES (%s, %d, '{}') ON CONFLICT (schema_name, table_name) DO NOTHING",
			s.marks(), literals(schemaOf(id), id.Name, next), formatVersion)
	}
	changed, err := s.lockRows(ctx, conn, statement, s.marks()+" WHERE "+isMarkOf(id))
	if err == nil && changed == 0 {
		return "", egress.ErrConflict
	}
	return next, err
}

// seize is fence for a take-over, which wins whatever the revision is.
func (s store) seize(ctx context.Context, conn *connection, id schema.ID) error {
	statement := fmt.Sprintf("UPDATE %s SET revision = %s WHERE %s", s.marks(), literals(newToken()), isMarkOf(id))
	_, err := s.lockRows(ctx, conn, statement, s.marks()+" WHERE "+isMarkOf(id))
	return err
}

// fenceRun refuses a run that has been taken over, and keeps a take-over waiting to the end of the transaction.
func (s store) fenceRun(ctx context.Context, conn *connection, session *egress.Session) error {
	thisRun := s.runs() + " WHERE run = " + literals(session.Run)
	statement := fmt.Sprintf("INSERT INTO %s (run, pipeline, format_version, is_fenced) VALUES (%s, %d, false) ON CONFLICT (run) DO UPDATE SET pipeline = excluded.pipeline",
		s.runs(), literals(session.Run, session.Pipeline), formatVersion)
	if _, err := s.lockRows(ctx, conn, statement, thisRun); err != nil {
		return err
	}
	isFenced, err := conn.holds(ctx, "SELECT is_fenced FROM "+thisRun)
	if isFenced {
		return fmt.Errorf("%w (pipeline %q has been taken over)", egress.ErrOtherRun, session.Pipeline)
	}
	return s.explain(err)
}

// fenceEarlierRuns keeps the runs that a take-over replaces from creating tables.
func (s store) fenceEarlierRuns(ctx context.Context, conn *connection, session *egress.Session) error {
	spared := append([]string{session.Run}, session.Superseded...)
	earlier := fmt.Sprintf("pipeline = %s AND run NOT IN (%s)", literals(session.Pipeline), literals(spared...))
	return conn.transact(ctx, func() error {
		if err := s.fenceRun(ctx, conn, session); err != nil {
			return err
		}
		_, err := s.lockRows(ctx, conn, "UPDATE "+s.runs()+" SET is_fenced = true WHERE "+earlier, s.runs()+" WHERE "+earlier)
		return err
	})
}

// lockRows runs a statement that changes some rows of the store, and returns how many. rows is a table and their condition.
//
// A process that is paused in the middle of a statement is not idle, so no timeout frees its locks. If the wait is in
// vain, the session that holds them is therefore ended, provided that it waits for its client. The next try then succeeds.
func (s store) lockRows(ctx context.Context, conn *connection, statement, rows string) (int64, error) {
	results, err := conn.run(ctx, statement)
	if err == nil {
		return results[0].CommandTag.RowsAffected(), nil
	}
	if pgclient.HasCode(err, pgclient.LockNotAvailable) && !conn.sink.isHologres() {
		// If this fails, the server's timeout for idle transactions is left.
		_ = conn.exec(ctx, "ROLLBACK")
		_ = conn.exec(ctx, fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE application_name = current_setting('application_name') AND usename = current_user AND wait_event_type = 'Client'
			AND state_change < now() - current_setting('lock_timeout')::interval AND backend_xid IN (SELECT xmax FROM %s)`, rows))
	}
	return 0, s.explain(err)
}
