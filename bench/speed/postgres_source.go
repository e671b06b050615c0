package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"syscall"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// pgSource is a PostgreSQL server with sysbench's tables, and a pipeline for each round and one for a profile.
type pgSource struct {
	*bench
	server *rig.Postgres
	sites  []site
	// ids picks rows as it does for MySQL.
	ids database
}

const (
	pgDatabase = "postgres"
	// inSchema begins each session that makes or changes rows.
	inSchema = "SET ROLE " + rig.User + "; SET search_path = sbtest"
)

func (b *bench) timePostgresSource() (err error) {
	server, err := rig.StartPostgres("shared_buffers=2GB", "max_wal_size=8GB", "autovacuum=off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	s := &pgSource{bench: b, server: server, ids: database{perTable: b.rows / len(tables)}}
	if err := s.load(); err != nil {
		return err
	}
	if err := s.race(phase{name: "postgres-copy", title: "A copy of %d rows", rows: b.rows, tool: "psql, COPY TO", baseline: s.copyOut}); err != nil {
		return err
	}
	if err := s.raceAfter(s.changeInBulk, phase{name: "postgres-bulk", title: "%d changes in bulk transactions", rows: b.rows / 2}); err != nil {
		return err
	}
	return s.raceAfter(s.changeSingly, phase{name: "postgres-single", title: "%d transactions of one update", rows: b.rows / 10})
}

func pgRandomDigits(groups int) string {
	return "concat_ws('-'" + strings.Repeat(", lpad((random() * 99999999999)::int8::text, 11, '0')", groups) + ")"
}

func pgInsertRows(table string, after, count int) string {
	return fmt.Sprintf("INSERT INTO %s SELECT %d + n, random() * 1e6, %s, %s FROM generate_series(1, %d) n", table, after, pgRandomDigits(10), pgRandomDigits(5), count)
}

func (s *pgSource) load() error {
	statements := []string{"GRANT CREATE ON DATABASE " + pgDatabase + " TO " + rig.User, inSchema, "CREATE SCHEMA sbtest"}
	for _, table := range tables {
		statements = append(statements, "CREATE TABLE "+table+" (id int PRIMARY KEY, k int NOT NULL, c varchar(120) NOT NULL, pad varchar(60) NOT NULL)",
			pgInsertRows(table, 0, s.ids.perTable), "VACUUM ANALYZE "+table)
	}
	statements = append(statements, "CREATE PUBLICATION baseline FOR TABLE "+strings.Join(tables, ", "))
	for i := range s.rounds + 1 {
		next, err := s.newSite(fmt.Sprintf("source: {type: postgres, hostname: 127.0.0.1, port: %d, username: %s, password: %s, tables: %s.sbtest.\\.*, slot.name: round%d}\n",
			s.server.Port, rig.User, rig.Password, pgDatabase, i) + toIceberg)
		if err != nil {
			return err
		}
		s.sites = append(s.sites, next)
	}
	return s.server.Exec(pgDatabase, statements...)
}

func (s *pgSource) copyOut() *exec.Cmd {
	arguments := []string{"--no-psqlrc", "--dbname", s.server.URL(pgDatabase)}
	for _, table := range tables {
		arguments = append(arguments, "--command", "COPY sbtest."+table+" TO STDOUT")
	}
	return rig.Command(s.server.Program("psql"), arguments...)
}

// raceAfter has every slot start at the changes, so that none decodes an earlier phase again.
func (s *pgSource) raceAfter(change func(rows int) error, p phase) error {
	statements := []string{"CHECKPOINT"}
	for i := range s.rounds {
		statements = append(statements, fmt.Sprintf("SELECT pg_create_logical_replication_slot('baseline%d_%d', 'pgoutput')", p.rows, i))
	}
	if err := s.server.Exec(pgDatabase, statements...); err != nil {
		return err
	}
	for _, next := range s.usedSites() {
		if _, err := next.catchUp(); err != nil {
			return err
		}
	}
	if err := change(p.rows); err != nil {
		return err
	}
	end, err := s.server.Query(pgDatabase, "SELECT pg_current_wal_flush_lsn()")
	if err != nil {
		return err
	}
	round := -1
	p.tool = "pg_recvlogical"
	p.baseline = func() *exec.Cmd {
		round++
		return rig.Command(s.server.Program(p.tool), "--dbname", s.server.URL(pgDatabase), "--slot", fmt.Sprint("baseline", p.rows, "_", round), "--start", "--no-loop", "--endpos", end[0][0],
			"--option", "proto_version=1", "--option", "publication_names=baseline", "--fsync-interval", "0", "--file", "-")
	}
	return s.race(p)
}

func (s *pgSource) usedSites() []site {
	if s.profiles == "" {
		return s.sites[:s.rounds]
	}
	return s.sites
}

// race times the baseline, whose output goes to the null device, and the pipeline in turn.
func (s *pgSource) race(p phase) error {
	if err := s.server.Exec(pgDatabase, "CHECKPOINT"); err != nil {
		return err
	}
	theirs, ours := make(series, s.rounds), make(series, s.rounds)
	for round := range s.rounds {
		var err error
		syscall.Sync()
		if theirs[round], err = measure(p.baseline()); err != nil {
			return err
		}
		if ours[round], err = s.sites[round].catchUp(); err != nil {
			return err
		}
	}
	truth, err := s.truth()
	for _, next := range s.sites[:s.rounds] {
		err = cmp.Or(err, s.expect(truth, next))
	}
	if err != nil {
		return err
	}
	fmt.Printf(p.title+" from PostgreSQL %d, median of %d; each result equals the source\n", p.rows, s.server.Version, s.rounds)
	theirs.print(p.tool, p.rows, theirs)
	ours.print("jetcdc", p.rows, theirs)
	if s.profiles == "" {
		return nil
	}
	return s.profile(s.sites[s.rounds], p.name)
}

// changeInBulk makes 40% inserts, 50% updates and 10% deletes.
func (s *pgSource) changeInBulk(changes int) error {
	const inserts, updates, deletes = bulkTransaction * 4 / 10, bulkTransaction * 5 / 10, bulkTransaction / 10
	for i := range changes / bulkTransaction {
		table := tables[i%len(tables)]
		err := s.server.Exec(pgDatabase, inSchema, "BEGIN", pgInsertRows(table, s.ids.perTable+i/len(tables)*inserts, inserts),
			fmt.Sprintf("UPDATE %s SET k = k + 1, c = %s WHERE id = ANY ('{%s}')", table, pgRandomDigits(10), s.ids.pick(updates)),
			fmt.Sprintf("DELETE FROM %s WHERE id = ANY ('{%s}')", table, s.ids.pick(deletes)), "COMMIT")
		if err != nil {
			return err
		}
	}
	s.ids.lastID = s.ids.perTable + changes/bulkTransaction/len(tables)*inserts
	return nil
}

// changeSingly updates a row in each transaction, chosen at random among all that a table has.
func (s *pgSource) changeSingly(changes int) error {
	random, statements := rand.New(rand.NewPCG(3, 9)), []string{inSchema}
	for i := range changes {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET k = k + 1 WHERE id = (SELECT min(id) FROM %[1]s WHERE id >= %d)", tables[i%len(tables)], 1+random.IntN(s.ids.lastID)))
	}
	return s.server.Exec(pgDatabase, statements...)
}

// truth needs crc32, which PostgreSQL has from 18.
func (s *pgSource) truth() (map[string]string, error) {
	digests := map[string]string{}
	for _, table := range tables {
		rows, err := s.server.Query(pgDatabase, "SELECT count(*) || ' ' || sum(crc32(convert_to(concat_ws('|', id, k, c, pad), 'UTF8'))) FROM sbtest."+table)
		if err != nil {
			return nil, err
		}
		digests["sbtest."+table] = rows[0][0]
	}
	return digests, nil
}
