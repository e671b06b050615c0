package main

import (
	"fmt"
	"strings"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// verify has jetcdc verify find three wrong rows in a large table, and prints what it takes at two sizes.
func (b *bench) verify() error {
	return b.withSource(func(s *source) error {
		rows := 1_000_000 / b.shrink
		p, err := b.loaded(s, "small", rows)
		if err == nil {
			err = b.damageAndMend(p, rows)
		}
		if err == nil {
			_, err = b.loaded(s, "large", 4*rows)
		}
		return err
	})
}

// loaded returns a pipeline that has copied a table with rows of about 200 bytes, and has been verified.
func (b *bench) loaded(s *source, database string, rows int) (*pipeline, error) {
	p, err := b.newPipeline(s, database, "", "SET sql_log_bin = 0", "CREATE TABLE t (id INT PRIMARY KEY, k INT, c VARCHAR(128), pad VARCHAR(64)) ENGINE = InnoDB",
		"INSERT INTO t "+rig.Sequence(rows)+"SELECT n, n, SHA2(n, 512), SHA2(n, 256) FROM numbers ORDER BY n")
	if err != nil {
		return nil, err
	}
	_, err = p.expectReport("as copied", rows, 0, "equal")
	return p, err
}

func (b *bench) damageAndMend(p *pipeline, rows int) error {
	changed, missing, extra := rows/3, rows/2, rows+1
	text, err := p.server.Query(fmt.Sprintf("SELECT c, pad FROM %s.t WHERE id = %d", p.database, changed))
	if err != nil {
		return err
	}
	err = b.reader.Tamper(p.warehouse, p.database+".t", fmt.Sprintf("id in (%d, %d)", changed, missing),
		fmt.Sprintf(`[{"id":%d,"k":-1,"c":%q,"pad":%q}, {"id":%d}]`, changed, text[0][0], text[0][1], extra))
	if err != nil {
		return err
	}
	report, err := p.expectReport("with three wrong rows", rows, 1, "DIFFERS", "; 1 changed; 1 missing; 1 extra\n",
		fmt.Sprintf("changed    id=%d  k is -1, should be %[1]d\n", changed), fmt.Sprintf("missing    id=%d\n", missing), fmt.Sprintf("extra      id=%d\n", extra))
	if err != nil {
		return err
	}
	_, arguments, _ := strings.Cut(report, "jetcdc resync ")
	arguments, _, _ = strings.Cut(arguments, "\n")
	if _, _, err := p.call(0, strings.Fields("resync "+arguments)...); err != nil {
		return err
	}
	if _, err := p.catchUp(); err != nil {
		return err
	}
	_, err = p.expectReport("after the resync that it names", rows, 0, "equal")
	return err
}

func (p *pipeline) expectReport(title string, rows, status int, verdict string, texts ...string) (string, error) {
	report, spent, err := p.call(status, "verify", "lake.yaml")
	if err != nil {
		return "", err
	}
	for _, text := range append(texts, fmt.Sprintf("%s: %d rows in the source, %[2]d in the sink", verdict, rows)) {
		if !strings.Contains(report, text) {
			return "", fmt.Errorf("%s, the report lacks %q:\n%s", title, text, report)
		}
	}
	fmt.Printf("%8d rows, %-32s %s\n", rows, title, spent)
	return report, nil
}
