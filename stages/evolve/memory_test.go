package evolve

import (
	"slices"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/stream"
)

func TestVersion1OfTheCheckpointIsRead(t *testing.T) {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	server, err := rig.StartNATS(t.TempDir())
	must(err)
	defer server.Shutdown()
	conn, err := nats.Connect(server.ClientURL())
	must(err)
	defer conn.Close()
	store, err := stream.Open(conn, "test")
	must(err)
	run, err := store.Start(ctx, stream.Identity{}, stream.MinBudget)
	must(err)

	table := &schema.Table{ID: schema.ID{Name: "all"}, Columns: []schema.Column{{Name: "n", Type: schema.String}}}
	ref, err := run.Registry.Put(ctx, table)
	must(err)
	stored, err := event.Marshal(1, &[]map[string]any{{"schema": ref, "sources": []map[string]string{{"name": "a"}, {"name": "b"}}}})
	must(err)
	writer, err := run.Writer(ctx, stream.Evolved)
	must(err)
	writer.Remember(stored)
	must(writer.Publish(ctx, &stream.Message{Link: writer.Last().Next(), Batch: &event.Batch{}}))

	targets, edits, err := Targets(ctx, run)
	if must(err); edits != 0 || targets[table.ID].Table != table || !slices.Equal(targets[table.ID].Sources, []schema.ID{{Name: "a"}, {Name: "b"}}) {
		t.Errorf("read %+v after %d edits", targets, edits)
	}
}
