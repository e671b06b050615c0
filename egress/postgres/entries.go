package postgres

import (
	"context"
	"fmt"
	"strconv"
)

// eraEntries are entries of the table eras, by their identity. A delete in a table without a key chooses among them.
type eraEntries map[string][]*eraEntry

type eraEntry struct {
	sequence int64
	label    string
	count    int
}

func (r *relation) readEntries(ctx context.Context, conn *connection, of []*equalRows) (eraEntries, error) {
	if !r.hasEras {
		return nil, nil
	}
	var identities []row
	isListed := map[string]bool{}
	for _, rows := range of {
		if !isListed[rows.identity] {
			identities = append(identities, row(nil).add([]byte(rows.identity)))
		}
		isListed[rows.identity] = true
	}
	entries := eraEntries{}
	return entries, conn.overRows(ctx, identities, func(from string) string {
		return fmt.Sprintf("SELECT identity, sequence, label, row_count FROM %s WHERE identity IN (SELECT %s FROM %s)", r.sink.store.eras(), given(0), from)
	}, func(cells [][]byte) error {
		identity := string(cells[0])
		count, err := strconv.Atoi(string(cells[3]))
		entries[identity] = append(entries[identity], &eraEntry{sequence: parseSequence(cells[1]), label: string(cells[2]), count: count})
		return err
	})
}

// replaceEntries stores the counts that entries have now.
func (r *relation) replaceEntries(ctx context.Context, conn *connection, entries eraEntries) error {
	var identities, left []row
	for identity, ofIdentity := range entries {
		identities = append(identities, row(nil).add([]byte(identity)))
		for _, e := range ofIdentity {
			if e.count > 0 {
				left = append(left, rowOf([][]byte{[]byte(identity), fmt.Append(nil, e.sequence), []byte(e.label), fmt.Append(nil, e.count)}))
			}
		}
	}
	eras := r.sink.store.eras()
	err := conn.overRows(ctx, identities, func(from string) string {
		return fmt.Sprintf("DELETE FROM %s WHERE identity IN (SELECT %s FROM %s)", eras, given(0), from)
	}, nil)
	if err != nil {
		return err
	}
	return conn.overRows(ctx, left, func(from string) string {
		return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s, %s::bigint, %d, %s, %s, %s::bigint FROM %s",
			eras, eraColumns, given(0), given(1), formatVersion, literals(r.owner), given(2), given(3), from)
	}, nil)
}
