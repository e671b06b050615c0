package event

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/fuzzing"
	"github.com/jetcdc/jetcdc/schema"
)

// A body is refused, or is written again so that it reads the same. So are the rows in it, or the body taken for rows.
func FuzzBatchesAndRows(f *testing.F) {
	var tables []*schema.Table
	f.Add([]byte(versionThree))
	for _, line := range readAll(f) {
		if line.Row == nil {
			continue
		}
		if !slices.Contains(tables, line.Table) {
			tables = append(tables, line.Table)
		}
		long := *line.Row
		long.Remains, long.Doubtful = long.After, true
		changes := AppendChange(AppendChange(nil, line.Table, line.Row), line.Table, &long)
		f.Add(changes)
		origins := AppendOrigin(nil, Origin{Partition: 3, Number: 1 << 40})
		f.Add(encoded(f, &Batch{Barrier: 9, Checkpoint: Blob("c"), Runs: []Run{{Sinks: []schema.ID{line.Table.ID}, Changes: changes, Source: "s", Origins: origins}}}))
	}
	detail := schema.Detail{At: 5, Loss: schema.Dropped, Fills: []schema.Rename{{From: "a", To: "b"}}, Moves: []schema.Move{{}}}
	f.Add(encoded(f, &Batch{Controls: []Control{{Kind: MoveTable, Detail: detail}}}))

	f.Fuzz(func(t *testing.T, body []byte) {
		// One byte of nil can stand for a whole control event.
		fuzzing.LimitAllocation(t, 4*fuzzing.MB+8000*len(body))
		runs := []Run{{Changes: body}}
		if batch, err := Decode(body); err == nil {
			once := encoded(t, batch)
			again, err := Decode(once)
			if err != nil || !bytes.Equal(encoded(t, again), once) {
				t.Fatalf("%+v is read back as %+v: %v", batch, again, err)
			}
			runs = batch.Runs
		}
		for i := range runs {
			for _, table := range tables {
				checkRows(t, &runs[i], table)
			}
		}
	})
}

func encoded(t testing.TB, batch *Batch) []byte {
	body, err := batch.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func checkRows(t *testing.T, run *Run, table *schema.Table) {
	count, origins := 0, NewOrigins(run, "")
	err := EachChangeAllowingAbsent(run.Changes, table, func(change *Change) error {
		count++
		origins.Next()
		if !survivesTheWire(table, change) {
			t.Fatalf("%+v is not read back as it was", change)
		}
		return nil
	})
	if rest, skipErr := SkipChanges(run.Changes, count); skipErr != nil || err == nil && len(rest) > 0 {
		t.Fatalf("%d changes were read, and skipping them leaves %d bytes: %v", count, len(rest), skipErr)
	}
}

func survivesTheWire(table *schema.Table, change *Change) (isSame bool) {
	err := EachChangeAllowingAbsent(AppendChange(nil, table, change), table, func(read *Change) error {
		isSame = areSame(read, change)
		return nil
	})
	return err == nil && isSame
}

func areSame(a, b *Change) bool {
	same := func(a, b []schema.Value) bool { return slices.EqualFunc(a, b, schema.Value.Identical) }
	sameFlags := a.Partial == b.Partial && a.Doubtful == b.Doubtful && a.IfStored == b.IfStored && a.HasAbsent == b.HasAbsent
	return a.Time == b.Time && sameFlags && same(a.Before, b.Before) && same(a.After, b.After) && same(a.Remains, b.Remains)
}

// A line is refused, or holds valid values, and is printed so that a second reader gets the same from it.
func FuzzJSONForm(f *testing.F) {
	for _, lines := range strings.SplitAfter(everyEvent, `"before":{"id":300}}`+"\n") {
		f.Add(lines)
	}
	for _, c := range [][2]string{
		{"MAP<ROW<a DATE>, VARIANT>", `{"{\"a\":\"2024-01-01\"}":[1]}`}, {"DECIMAL(5, 2)", "1e2"}, {"FLOAT", "1e-3"}, {"ARRAY<TIME(3)>", `["01:02:03.4"]`},
		{"TIMESTAMP(3) WITH TIME ZONE", `"2024-01-01T00:00:00+01:00"`}, {"BINARY(2)", `"AP8="`},
	} {
		f.Add(`{"event":"create.table","table":"t","columns":[{"name":"v","type":"` + c[0] + `"}]}` + "\n" + `{"event":"insert","table":"t","after":{"v":` + c[1] + "}}")
	}
	f.Fuzz(func(t *testing.T, lines string) {
		fuzzing.LimitAllocation(t, 4*fuzzing.MB+8000*len(lines))
		first, second := NewJSONReader(), NewJSONReader()
		for text := range strings.Lines(lines) {
			line, err := first.Read([]byte(text))
			if err != nil {
				continue
			}
			if line.Row == nil {
				AppendChangeJSON(nil, line.Change, nil)
				second.tables[line.Change.After.ID] = line.Change.After
				continue
			}
			for _, image := range [][]schema.Value{line.Row.Before, line.Row.After} {
				for i, v := range image {
					if column := line.Table.Columns[i]; !v.IsAbsent() && !fuzzing.IsValid(column.Type.Nullable(), v) {
						t.Fatalf("column %s holds %v, which is no %s", column.Name, v, column.Type)
					}
				}
			}
			printed := AppendRowJSON(nil, line.Table, nil, line.Row)
			again, err := second.Read(printed)
			if err != nil || !bytes.Equal(AppendRowJSON(nil, line.Table, nil, again.Row), printed) || !survivesTheWire(line.Table, line.Row) {
				t.Fatalf("%s is not read back as it was: %v", printed, err)
			}
		}
	})
}
