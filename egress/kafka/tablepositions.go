package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

const tablePositionVersion = 1

// tablePosition is how far a table is in the source. It lies beside the lane's position, in the same transactions.
// A take-over needs it for each table, since tables change lanes, and one may be parked or half copied.
type tablePosition struct {
	Table schema.ID `msgpack:"table"`
	// Run, Batch and Step are those of the mark that the position came with.
	Run   string `msgpack:"run"`
	Batch uint64 `msgpack:"batch"`
	Step  int    `msgpack:"step"`
	// Position is nil if it is known only as the text in Source.
	Position *event.Position `msgpack:"position,omitempty"`
	Source   string          `msgpack:"source"`
	HasRows  bool            `msgpack:"has-rows,omitempty"`
	// IsTaken says that a take-over has stored the table's first position.
	IsTaken bool `msgpack:"taken,omitempty"`
}

func (i identity) tablePositionPrefix() string { return i.id + " position " }

// place has the open transaction store a table's position, unless the mark has none.
func (w *writer) place(table schema.ID, mark egress.Mark) {
	if w.transactions == nil || mark.Stored == nil {
		return
	}
	t := w.transactions
	position := mark.Stored.Following(t.unsent[table].Position).Following(t.tables[table.String()].Position)
	t.unsent[table] = tablePosition{
		Table: table, Run: w.session.Run, Batch: mark.Batch, Step: mark.Step, Position: position, Source: mark.Position, HasRows: w.hasRows[table] || table.Name == "",
		IsTaken: t.tables[table.String()].IsTaken,
	}
}

// sendTablePositions comes just before the end of a transaction.
func (t *transactions) sendTablePositions() error {
	for table, next := range t.unsent {
		value, err := event.Marshal(tablePositionVersion, &next)
		if err != nil {
			return err
		}
		record := &kgo.Record{Topic: t.identity.topic, Key: []byte(t.identity.tablePositionPrefix() + table.String()), Value: value}
		if err := t.producer.send(record, t.producer.awaiter("the position of table "+table.String())); err != nil {
			return err
		}
		t.tables[table.String()] = next
		delete(t.unsent, table)
	}
	return nil
}

// Positions implements egress.PositionKeeper. It has the other lanes' tables too, as they were when this one opened.
func (w *writer) Positions(context.Context) (map[schema.ID]*event.Position, error) {
	t, positions := w.transactions, map[schema.ID]*event.Position{}
	if t == nil {
		return positions, nil
	}
	for _, stored := range t.allTables() {
		// Tables that are not known yet may come to any lane.
		isRestOfOthers := stored.Table.Name == "" && w.session.Lanes > 1
		if stored.Run == w.session.Run && !isRestOfOthers {
			positions[stored.Table] = stored.Position
		}
	}
	return positions, nil
}

// Advance implements egress.PositionKeeper.
func (w *writer) Advance(_ context.Context, table schema.ID, mark egress.Mark) error {
	t := w.transactions
	stored := t.tables[table.String()]
	if (egress.Mark{Batch: stored.Batch, Step: stored.Step}).After(mark) {
		return nil
	}
	w.place(table, mark)
	return explain(t.commit(t.committed))
}

// recallTables finds out which of the tables that were taken over have rows.
func (w *writer) recallTables() error {
	t := w.transactions
	if err := t.readLedger(); err != nil {
		return fmt.Errorf("cannot read what topic %s says of the tables: %w", t.identity.topic, t.producer.blame(err))
	}
	for _, table := range w.session.Taken {
		if t.tables[table.String()].HasRows {
			w.hasRows[table] = true
		}
	}
	return nil
}

// hasUnlistedTables reports whether the run has taken over tables of which the topic says nothing.
func (w *writer) hasUnlistedTables() bool {
	if w.transactions == nil {
		return false
	}
	rest := w.transactions.tables[""]
	return rest.Run == w.session.Run && rest.IsTaken
}
