package stream

import (
	"context"
	"reflect"
	"testing"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

type anyRecord = map[string]any

func (f *fixture) storeVersion1(key string, record anyRecord) {
	data, err := event.Marshal(1, &record)
	f.must(err)
	_, err = f.store.state.Put(f.ctx, key, data)
	f.must(err)
}

func TestVersion1OfTheRunAndTheCursorIsResumed(t *testing.T) {
	f := newFixture(t)
	writer := f.writer(Evolved)
	f.publish(writer, 1)
	first := writer.Last()
	f.publish(writer, 2)
	f.storeVersion1("run", anyRecord{"id": f.run.ID, "superseded": []string{"earlier"}, "identity": anyRecord{"source": "file", "rules": "none"}})
	f.storeVersion1("cursor."+f.run.ID+".0", anyRecord{
		"link": anyRecord{"number": 1, "id": first.ID, "previous": ""}, "barrier": 7, "position": "line 9",
		"holds": []anyRecord{{"table": anyRecord{"schema": "shop", "name": "orders"}, "batch": 1}},
	})

	run, err := f.store.Start(f.ctx, Identity{Source: "file", Rules: "none"}, MinBudget)
	if f.must(err); run.ID != f.run.ID || run.RulesHash != "none" || len(run.Superseded) != 1 {
		t.Fatalf("the run is %+v", run)
	}
	ctx, done := context.WithCancel(f.ctx)
	f.must(run.ServeLanes(ctx, schema.ID.String, func(_ context.Context, lane *Lane) error {
		defer done()
		cursor, reader, err := lane.Resume(f.ctx)
		if err != nil {
			return err
		}
		defer reader.Close(f.ctx)
		want := []TableState{{Table: schema.ID{Schema: "shop", Name: "orders"}, Holds: 1}}
		if cursor.Progress != (Progress{Link: first, Barrier: 7, Position: "line 9"}) || !reflect.DeepEqual(cursor.Tables, want) {
			t.Errorf("the cursor is %+v", cursor)
		}
		if next, err := reader.Next(f.ctx, nil); err != nil || next.Number != 2 || next.Lanes != 1 {
			t.Errorf("read %+v and %v", next, err)
		}
		return lane.Save(f.ctx, &cursor)
	}))
	cursors, err := run.Cursors(f.ctx, true)
	if f.must(err); len(cursors[0].Tables) != 1 || cursors[0].Link != first {
		t.Errorf("it was saved as %+v", cursors)
	}
}
