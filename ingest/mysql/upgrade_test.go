package mysql

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/schema/option"
)

// transcript is an output that lists what it is given.
type transcript struct {
	ingest.Output
	lines []string
	last  ingest.Checkpoint
}

func (o *transcript) Rows(table *schema.Table, changes []byte, _ int) error {
	return event.EachChange(changes, table, func(change *event.Change) error {
		o.lines = append(o.lines, fmt.Sprint(change.Name(), " ", change.After[0].Int()))
		return nil
	})
}

func (o *transcript) Change(change schema.Change) error {
	o.lines = append(o.lines, string(change.Kind))
	return nil
}

func (o *transcript) Commit(at ingest.Checkpoint) error {
	o.last = at
	return nil
}

func (o *transcript) Landing(table *schema.Table, _ []schema.ID) ingest.Landing {
	return ingest.Landing{Key: table.PrimaryKey}
}

func (*transcript) Begin(string, time.Time)  {}
func (*transcript) CaughtUp() error          { return nil }
func (*transcript) Progress(ingest.Progress) {}
func (*transcript) Report(ingest.Report)     {}
func (*transcript) Resyncs() []ingest.Resync { return nil }

// The checkpoint is spelled out as version 1 wrote it: in the middle of a copy, with an XA transaction held.
func TestACheckpointOfVersionOneResumes(t *testing.T) {
	type fields = map[string]any
	check(t, testServer.Exec("CREATE DATABASE old", "CREATE TABLE old.t (id INT PRIMARY KEY)", "INSERT INTO old.t VALUES (2), (3), (4)"))
	conn, err := testServer.Connect()
	check(t, err)
	defer func() { check(t, conn.Quit()) }()
	run := func(statements ...string) {
		for _, statement := range statements {
			_, err := conn.Execute(statement)
			check(t, err)
		}
	}
	run("XA START 'a'", "INSERT INTO old.t VALUES (1)", "XA END 'a'", "XA PREPARE 'a'")
	source, out := new(Source), new(transcript)
	_, err = option.Apply(source.Options(), []option.Entry{
		{Key: "hostname", Value: "127.0.0.1"}, {Key: "port", Value: fmt.Sprint(testServer.Port)}, {Key: "username", Value: rig.User},
		{Key: "password", Value: rig.Password}, {Key: "tables", Value: "old.t"}, {Key: "scan.startup.mode", Value: "snapshot"},
	})
	check(t, errors.Join(err, source.Validate()))
	_, s := inspect(t)
	check(t, source.checkSameServer(s.conn))
	at, err := s.position()
	check(t, err)
	run("XA COMMIT 'a'", "INSERT INTO old.t VALUES (0)")

	const xid = "X'61',X'',1"
	id := fields{"schema": "old", "name": "t"}
	held := event.AppendChange(nil, &schema.Table{Columns: []schema.Column{{Type: schema.Type{Kind: schema.Int}}}}, &event.Change{After: []schema.Value{schema.IntValue(1)}})
	var from ingest.Checkpoint
	from.Cursor, err = event.Marshal(1, &fields{
		"at": fields{"file": at.File, "offset": at.Offset}, "ticket": 1, "copy": fields{"after": []string{"2"}, "rows": 1}, "prepared": []fields{{"xid": xid}},
	})
	check(t, err)
	from.Memory, err = event.Marshal(1, &fields{
		"server-uuid": source.serverUUID, "types": fields{"comments": false, "booleans": true, "compact-json": false}, "last-ticket": 1, "selection": "old.t\n<nil>\nfalse",
		"held": []fields{{"xid": xid, "table": id, "changes": held, "count": 1}},
		"tables": []fields{{"id": id, "landed": true, "ticket": 1, "definition": fields{
			"columns": []fields{{"name": "id", "type": "int", "not-null": true}}, "key": []string{"id"}, "charset": "utf8mb4",
		}}},
	})
	check(t, err)

	check(t, source.Read(t.Context(), from, out))
	if want := []string{"insert 1", "insert 0", "insert 3", "insert 4", "copy.end"}; !slices.Equal(out.lines, want) {
		t.Errorf("got %q, want %q", out.lines, want)
	}
	if err := event.Unmarshal(out.last.Cursor, 1, new(cursor)); !errors.Is(err, event.ErrNewerFormat) {
		t.Errorf("a reader of version 1 should refuse the new checkpoint, and says: %v", err)
	}
}
