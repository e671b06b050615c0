package sink

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

func TestOnlyTheLatestFitterOfATableIsKept(t *testing.T) {
	f := newFixture(t)
	rows := newRowWriter(f.run.Schemas, new(Stage))
	writer := &pen{ledger: f.ledger, written: map[string][]string{}}
	const changes = 20
	for n := range changes {
		// The column n moves, so a fitter of an earlier schema would give a wrong row.
		layout, target := f.table("t")
		layout = layout.Clone()
		layout.Columns[1].Comment = string(rune('a' + n))
		row := []schema.Value{schema.IntValue(int64(n)), schema.BytesValue(nil)}
		if n%2 == 1 {
			slices.Reverse(layout.Columns)
			slices.Reverse(row)
		}
		ref, err := f.run.Schemas.Put(f.ctx, layout)
		f.must(err)
		run := event.Run{Table: layout.ID, Schema: ref, Target: target, Count: 1, Changes: event.AppendChange(nil, layout, &event.Change{After: row})}
		f.must(rows.write(f.ctx, writer, egress.Mark{Batch: 1}, run, new(counts)))
		if got, want := writer.written["t"][n], fmt.Sprint("t", n); got != want {
			t.Errorf("wrote %s, want %s", got, want)
		}
	}
	if len(rows.fitters) != 1 {
		t.Errorf("one table has %d fitters after %d changes of schema", len(rows.fitters), changes)
	}
}
