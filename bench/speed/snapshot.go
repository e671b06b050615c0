package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func (b *bench) timeSnapshot() (err error) {
	mysqldump, err := rig.MySQLTool("mysqldump").Path()
	if err != nil {
		return err
	}
	server, err := rig.StartMySQL("--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=2G")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if err := b.load(server); err != nil {
		return err
	}
	// Neither side uses TLS, which would slow the baseline more than jetcdc.
	pipeline := fmt.Sprintf(`
source: {type: mysql, hostname: 127.0.0.1, port: %d, username: %s, password: %s, tables: sbtest.\.*, jdbc.properties.useSSL: false}
sink: {type: iceberg, catalog.properties.warehouse: warehouse}`, server.Port, rig.User, rig.Password)
	return b.race(fmt.Sprintf("Snapshot of %d rows in %d tables", b.rows, len(tables)), "mysqldump", func() *exec.Cmd {
		return rig.Command(mysqldump, "--no-defaults", "--host=127.0.0.1", "--port="+strconv.Itoa(server.Port), "--user=root", "--ssl-mode=DISABLED", "--single-transaction", "sbtest")
	}, pipeline, func(warehouse string) error { return b.compare(server, warehouse) })
}

// load makes sysbench's table: about 190 bytes a row, in groups of random digits.
func (b *bench) load(server *rig.MySQL) error {
	digits := func(groups int) string {
		return "CONCAT_WS('-'" + strings.Repeat(", LPAD(CONV(HEX(RANDOM_BYTES(6)), 16, 10) % 100000000000, 11, '0')", groups) + ")"
	}
	statements := []string{"SET sql_log_bin = 0", "CREATE DATABASE sbtest", "USE sbtest"}
	for _, table := range tables {
		statements = append(statements,
			"CREATE TABLE "+table+" (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL)",
			fmt.Sprintf("INSERT INTO %s %s SELECT n, FLOOR(RAND() * 1e6), %s, %s FROM numbers ORDER BY n", table, rig.Sequence(b.rows/len(tables)), digits(10), digits(5)),
			"ANALYZE TABLE "+table)
	}
	return server.Exec(statements...)
}

func (b *bench) compare(server *rig.MySQL, warehouse string) error {
	for _, table := range tables {
		source, err := b.reader.Query(server, "SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, k, c, pad))) FROM sbtest."+table)
		if err != nil {
			return err
		}
		sink, err := b.reader.Digest(warehouse, "sbtest."+table)
		if err != nil {
			return err
		}
		if found := fmt.Sprintf("[%d,%d]", sink.Count, sink.Checksum); found != source.Rows[0] {
			return fmt.Errorf("table %s has the count and checksum %s in MySQL, but %s in Iceberg", table, source.Rows[0], found)
		}
	}
	return nil
}
