package rig

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresSession is the superuser's session, for a test that asks too often to connect each time.
type PostgresSession struct{ conn *pgconn.PgConn }

// Session opens one that shows times in UTC.
func (p *Postgres) Session(database string) (*PostgresSession, error) {
	conn, err := p.Connect(database)
	if err != nil {
		return nil, err
	}
	s := &PostgresSession{conn}
	_, err = s.Query("SET TimeZone = 'UTC'")
	return s, err
}

// Query runs statements, and returns the rows of the last as text, with "" for NULL.
func (s *PostgresSession) Query(statements ...string) (rows [][]string, err error) {
	for _, statement := range statements {
		result := s.conn.ExecParams(context.Background(), statement, nil, nil, nil, nil).Read()
		if result.Err != nil {
			return nil, fmt.Errorf("%.200s: %w", statement, result.Err)
		}
		rows = make([][]string, len(result.Rows))
		for i, values := range result.Rows {
			for _, value := range values {
				rows[i] = append(rows[i], string(value))
			}
		}
	}
	return rows, nil
}

// Close ends the session.
func (s *PostgresSession) Close() error { return s.conn.Close(context.Background()) }
