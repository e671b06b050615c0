package postgres

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/jetcdc/jetcdc/internal/scratch"
)

// rewrite takes a table's rows out to local disk, and writes them back in their new shape, with their entries in eras.
type rewrite struct {
	*plan
	target *relation
	// labels, if not nil, are those of the only rows that are taken out.
	labels []string
	// extraOrigins are the old places of the target's extra columns.
	extraOrigins []int
	// renamed are the rows that get another label. They are written last, and replace any that stay under their keys.
	staying, renamed spool
}

// choose limits a rename of sources to their rows, unless the table is altered too.
func (r *rewrite) choose(isAltered bool) {
	if moves := r.decision.Moves.Labels; len(moves) > 0 && !isAltered {
		r.labels = slices.AppendSeq(slices.Collect(maps.Keys(moves)), maps.Values(moves))
	}
}

func (r *rewrite) close() {
	r.staying.file.Discard()
	r.renamed.file.Discard()
}

func (r *rewrite) condition() string {
	if r.labels == nil {
		return "true"
	}
	return r.table.relation.storedLabel() + " IN (" + literals(r.labels...) + ")"
}

// takeRows reads the rows and removes them. The lock keeps another session from adding a row between the two.
func (r *rewrite) takeRows(ctx context.Context, conn *connection) error {
	old := r.table.relation
	if !old.sink.isHologres() {
		if err := conn.exec(ctx, "LOCK TABLE "+old.name+" IN SHARE ROW EXCLUSIVE MODE"); err != nil {
			return explainRows(err)
		}
	}
	if err := r.readRows(ctx, conn); err != nil {
		return err
	}
	if r.labels == nil {
		return explainDDL(conn.exec(ctx, old.emptying()))
	}
	return explainRows(conn.exec(ctx, "DELETE FROM "+old.name+" AS t WHERE "+r.condition(), "DELETE FROM "+old.ownEntries()+" AND label IN ("+literals(r.labels...)+")"))
}

func (r *rewrite) readRows(ctx context.Context, conn *connection) error {
	old := r.table.relation
	all := old.all()
	for _, extra := range r.target.extra {
		r.extraOrigins = append(r.extraOrigins, slices.IndexFunc(all, func(c column) bool { return c.name == extra.name }))
	}
	lastBound := slices.Max(append(r.decision.State.Bounds(), withoutEntry))
	return explainRows(old.scan(ctx, conn, all, r.condition(), func(oldCells [][]byte, label string, entered int64) error {
		sequence := orLatest(entered, r.facts.Sequence)
		if r.decision.Remove.Has(label, sequence) {
			return nil
		}
		cells, err := r.reshape(oldCells, label, sequence)
		if cells == nil {
			return err
		}
		nextLabel, isRenumbered := r.decision.Moves.Of(label, sequence)
		if isRenumbered || entered > lastBound {
			entered = withoutEntry
		}
		if nextLabel == label {
			return r.staying.add(rowOf(cells), entered)
		}
		cells[r.target.labelAt] = []byte(nextLabel)
		return r.renamed.add(rowOf(cells), entered)
	}))
}

func (r *rewrite) writeRows(ctx context.Context, conn *connection) error {
	err := r.staying.each(func(rows []row, sequence int64) error { return r.target.restore(ctx, conn, rows, sequence) })
	if err != nil {
		return explainRows(err)
	}
	return explainRows(r.renamed.each(func(rows []row, sequence int64) error {
		if err := r.target.makeRoom(ctx, conn, rows); err != nil {
			return err
		}
		return r.target.restore(ctx, conn, rows, sequence)
	}))
}

// makeRoom deletes the rows that have the keys of others.
func (r *relation) makeRoom(ctx context.Context, conn *connection, rows []row) error {
	if len(r.key) == 0 {
		return nil
	}
	keys := make([]row, len(rows))
	for i, next := range rows {
		keys[i] = next.pick(r.key)
	}
	if err := r.removeEntries(ctx, conn, keys); err != nil {
		return err
	}
	return r.deleteKeys(ctx, conn, keys)
}

func (r *relation) restore(ctx context.Context, conn *connection, rows []row, sequence int64) error {
	if err := r.insert(ctx, conn, r.all(), rows); err != nil || sequence == withoutEntry {
		return err
	}
	return r.addEntries(ctx, conn, rows, sequence)
}

// spool holds rows on local disk, each with a sequence number.
type spool struct {
	file    scratch.File
	waiting []byte
}

func (s *spool) add(r row, sequence int64) error {
	const writeBytes = 1 << 20
	s.waiting = binary.AppendUvarint(binary.AppendVarint(s.waiting, sequence), uint64(len(r)))
	s.waiting = append(s.waiting, r...)
	if len(s.waiting) < writeBytes {
		return nil
	}
	_, err := s.file.Write(s.waiting)
	s.waiting = s.waiting[:0]
	return err
}

// each visits the rows in parts, of which each has one sequence number.
func (s *spool) each(visit func(rows []row, sequence int64) error) error {
	reader := bufio.NewReader(io.MultiReader(s.file.Reader(), bytes.NewReader(s.waiting)))
	for {
		parts, err := readParts(reader)
		if err != nil {
			return fmt.Errorf("cannot read the rows that were set aside: %w", err)
		}
		if len(parts) == 0 {
			return nil
		}
		for sequence, rows := range parts {
			if err := visit(rows, sequence); err != nil {
				return err
			}
		}
	}
}

func readParts(reader *bufio.Reader) (map[int64][]row, error) {
	parts := map[int64][]row{}
	for size := 0; size < sendBytes; {
		sequence, err := binary.ReadVarint(reader)
		if errors.Is(err, io.EOF) {
			break
		}
		length, lengthErr := binary.ReadUvarint(reader)
		if err := errors.Join(err, lengthErr); err != nil {
			return nil, err
		}
		next := make(row, length)
		if _, err := io.ReadFull(reader, next); err != nil {
			return nil, err
		}
		parts[sequence] = append(parts[sequence], next)
		size += len(next)
	}
	return parts, nil
}
