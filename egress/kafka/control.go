package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/schema/option"
)

const allowStaleKey = "sink.allow-stale-records"

// StaleOption implements egress.Indelible.
func (*Sink) StaleOption(allowed *bool) option.Option {
	return option.Bool(allowed, allowStaleKey, "false", "Goes on where a topic would keep [records that nothing corrects](kafka-sink.md#what-a-topic-cannot-take-back).")
}

// Apply implements egress.Writer. No control event becomes a record. One that needs records taken back is a stop.
func (w *writer) Apply(_ context.Context, _ egress.Mark, control egress.Control) (egress.Job, error) {
	id := control.After.ID
	if control.Kind == schema.CreateTable {
		_, err := w.open(control.After)
		return nil, err
	}
	if !w.hasRows[id] {
		return nil, nil
	}
	switch harm := w.sink.harmOf(control); {
	case harm != "" && !w.sink.allowStale:
		return nil, fmt.Errorf("%s; empty the topic and what was made of it and run jetcdc reset, or set %s to go on", harm, allowStaleKey)
	case harm != "":
		slog.Warn("the topic keeps stale records", "table", id, "cause", harm)
	case control.Kind == schema.TruncateTable || control.Kind == schema.DropTable:
		slog.Warn("no record tells the topic's readers that the table's rows are gone", "table", id, "change", control.Kind)
	case control.Kind == event.CopyBegin && control.Sweep:
		slog.Warn("the table's rows are sent again; no record deletes those that left the source unlogged", "table", id)
	}
	if control.Kind == schema.DropTable {
		delete(w.hasRows, id)
		delete(w.tables, id)
	}
	return nil, nil
}

// harmOf says how an event would mislead the readers of a topic that has rows of the table, if it would.
func (s *Sink) harmOf(control egress.Control) string {
	table := control.After
	switch control.Kind {
	case event.CopyAbort:
		return "the copy of a table without a key was interrupted and starts over, and the rows that were sent cannot be taken back"
	case event.CopyBegin:
		if control.Sweep && len(table.PrimaryKey) == 0 && (!table.IsLog() || control.Prune) {
			return "the table has no key, so another copy would double its rows"
		}
		if control.MustSweep || control.Prune {
			return "this copy is to remove rows that the source has lost, and no record can name them"
		}
	case event.ChangeKey:
		if !slices.Equal(control.Before.PrimaryKey, table.PrimaryKey) {
			return "the primary key changes, and no record would delete the rows under their old keys"
		}
	case schema.RenameColumn, schema.AlterColumnType:
		if s.partitioning == hashByKey && s.respellsKey(control.Before, table) {
			return "the records' keys are spelled anew, so a row's later changes could reach another partition and overtake its earlier ones"
		}
	}
	return ""
}

func (s *Sink) respellsKey(before, after *schema.Table) bool {
	return !slices.EqualFunc(before.PrimaryKey, after.PrimaryKey, func(oldName, newName string) bool {
		was, now := before.Columns[before.Index(oldName)].Type, after.Columns[after.Index(newName)].Type
		sameDigits := was.Kind == schema.Decimal && now.Kind == schema.Decimal && was.Scale == now.Scale
		return (oldName == newName || s.keyFormat == csvKey) && (was.Alike(now) || sameDigits)
	})
}
