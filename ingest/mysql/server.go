package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
)

// server is what the source needs to know of the server's settings.
type server struct {
	conn           *connection
	uuid           string
	ordersCommits  bool
	foldsNames     bool
	fullMetadata   bool
	statusQuery    string
	charsetOf      map[uint64]string // by collation id
	onlyDatabases  []string
	neverDatabases []string
}

func inspectServer(conn *connection) (*server, error) {
	rows, err := conn.query(`SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'log_bin', 'binlog_format', 'binlog_row_image',
		'binlog_row_metadata', 'binlog_row_value_options', 'binlog_order_commits', 'lower_case_table_names', 'log_slave_updates', 'log_replica_updates')`)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, row := range rows {
		settings[row[0]] = row[1]
	}
	if settings["log_bin"] != "ON" {
		return nil, errors.New("the MySQL server's binlog is off; start the server with log_bin set and without skip-log-bin")
	}
	for _, needed := range [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_value_options", ""}} {
		if name := needed[0]; settings[name] != needed[1] {
			return nil, fmt.Errorf("the MySQL server has %s=%s, which does not log whole rows; run SET PERSIST %s='%s'", name, settings[name], name, needed[1])
		}
	}
	if cmp.Or(settings["log_replica_updates"], settings["log_slave_updates"]) == "OFF" {
		if sources, _ := conn.query("SHOW REPLICA STATUS"); len(sources) > 0 {
			return nil, errors.New("the MySQL server is a replica that does not log what it replicates; start it with log_replica_updates=ON")
		}
	}
	s := &server{
		conn: conn, uuid: settings["server_uuid"], ordersCommits: settings["binlog_order_commits"] == "ON",
		foldsNames: settings["lower_case_table_names"] != "0", fullMetadata: settings["binlog_row_metadata"] == "FULL",
		statusQuery: "SHOW BINARY LOG STATUS", charsetOf: map[uint64]string{},
	}
	if rows, err = conn.query("SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATIONS"); err != nil {
		return nil, err
	}
	for _, row := range rows {
		id, _ := strconv.ParseUint(row[0], 10, 64)
		s.charsetOf[id] = charsetName(row[1])
	}
	if _, err = s.position(); isError(err, mysql.ER_PARSE_ERROR) {
		s.statusQuery = "SHOW MASTER STATUS" // before 8.2
		_, err = s.position()
	}
	return s, err
}

func charsetName(name string) string {
	if name == "utf8" {
		return "utf8mb3"
	}
	return name
}

// checkLogged refuses a table whose changes the server leaves out of its binlog.
func (s *server) checkLogged(id schema.ID) error {
	if slices.Contains(s.neverDatabases, id.Schema) || len(s.onlyDatabases) > 0 && !slices.Contains(s.onlyDatabases, id.Schema) {
		return fmt.Errorf("the server does not log database %s; change its binlog-do-db or binlog-ignore-db", id.Schema)
	}
	return nil
}

// position is a place in the binlog.
type position struct {
	File   string `msgpack:"file"`
	Offset uint64 `msgpack:"offset"`
}

func (p position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// before relies on file names ending in a number that grows, and may gain a digit.
func (p position) before(other position) bool {
	return cmp.Or(cmp.Compare(len(p.File), len(other.File)), cmp.Compare(p.File, other.File), cmp.Compare(p.Offset, other.Offset)) < 0
}

// position returns the end of the binlog. No query has seen a transaction beyond it.
func (s *server) position() (position, error) {
	rows, err := s.conn.query(s.statusQuery)
	if err != nil {
		return position{}, err
	}
	if len(rows) == 0 {
		return position{}, errors.New("the MySQL server reports no binlog position; start it with log_bin set")
	}
	status := rows[0]
	isComma := func(r rune) bool { return r == ',' }
	s.onlyDatabases, s.neverDatabases = strings.FieldsFunc(status[2], isComma), strings.FieldsFunc(status[3], isComma)
	offset, err := strconv.ParseUint(status[1], 10, 64)
	return position{File: status[0], Offset: offset}, err
}

// visiblePosition returns the end of the binlog, once every query sees all transactions before it.
//
// A transaction is in the binlog before it is committed in the engine. For all that time it owns a GTID or, with
// GTIDs off, counts as an ongoing anonymous transaction, and any user may look at both.
func (s *server) visiblePosition(ctx context.Context) (position, error) {
	const patience = time.Minute
	at, err := s.position()
	if err != nil {
		return at, err
	}
	owned, err := s.ownedGTIDs()
	later := laterTransactions{server: s, counted: at}
	anonymous := true
	for started := time.Now(); err == nil; {
		if anonymous {
			anonymous, err = later.anyAnonymousBefore()
		}
		if len(owned) > 0 && err == nil {
			var still []string
			still, err = s.ownedGTIDs()
			owned = slices.DeleteFunc(owned, func(gtid string) bool { return !slices.Contains(still, gtid) })
		}
		switch {
		case err != nil, !anonymous && len(owned) == 0:
			return at, err
		case time.Since(started) > patience:
			return at, fmt.Errorf("%w: a transaction before %s has been committing for %s", ingest.ErrInterrupted, at, patience)
		}
		time.Sleep(min(time.Since(started)/4, 50*time.Millisecond))
		err = ctx.Err()
	}
	return at, err
}

// ownedGTIDs returns entries of the form uuid:number.
func (s *server) ownedGTIDs() (owned []string, err error) {
	rows, err := s.conn.query("SELECT @@GLOBAL.gtid_owned")
	if err != nil {
		return nil, err
	}
	for set := range strings.SplitSeq(rows[0][0], ",") {
		var prefix string
		for part := range strings.SplitSeq(strings.TrimSpace(set), ":") {
			if number, _, isOwned := strings.Cut(part, "#"); isOwned {
				owned = append(owned, prefix+number)
			} else {
				prefix += part + ":"
			}
		}
	}
	return owned, nil
}

// laterTransactions counts the anonymous transactions after a position. A busy server always has some ongoing.
// But they commit in binlog order, so if n are ongoing and n have been logged since, none is from before.
type laterTransactions struct {
	*server
	counted position
	count   int
}

func (l *laterTransactions) anyAnonymousBefore() (bool, error) {
	rows, err := l.conn.query("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
	if err != nil {
		return true, err
	}
	if len(rows) == 0 {
		return true, errors.New("the server has no status variable Ongoing_anonymous_transaction_count, without which a copy could miss rows; use MySQL 8.0 or later")
	}
	if ongoing, err := strconv.Atoi(rows[0][1]); err != nil || ongoing <= l.count {
		return false, err
	}
	if !l.ordersCommits {
		return true, nil
	}
	return true, l.countMore()
}

func (l *laterTransactions) countMore() error {
	end, err := l.position()
	if err != nil || !l.counted.before(end) {
		return err
	}
	if end.File != l.counted.File {
		// The server starts a file only when all in the last has committed, and counting fewer is safe anyway.
		l.counted = position{File: end.File, Offset: firstEventOffset}
	}
	events, err := l.conn.query(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 2000", mysql.Escape(l.counted.File), l.counted.Offset))
	for _, event := range events {
		if event[2] == "Anonymous_Gtid" {
			l.count++
		}
		next, _ := strconv.ParseUint(event[4], 10, 64)
		l.counted.Offset = max(l.counted.Offset, next)
	}
	return err
}
