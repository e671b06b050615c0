package iceberg

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// startCopy leaves a table with the old rows 1 and 2, of which a copy has brought 2 again.
func startCopy(t *testing.T, key string) *fixture {
	f := newFixture(t, "id INT; v INT", key)
	f.putEach(1, 2)
	f.signal(event.CopyBegin)
	f.putEach(2, 3)
	return f
}

func (f *fixture) endCopy() error {
	return f.apply(egress.Control{Change: schema.Change{Kind: event.CopyEnd, Before: f.table, After: f.table}, CoversTable: true})
}

func TestACopyGoesOnAfterAnotherEnginesCompaction(t *testing.T) {
	for name, afterwards := range map[string]func(*fixture){
		"at once":         func(*fixture) {},
		"after a restart": (*fixture).reopen,
		"after an insert": func(f *fixture) {
			otherEngine{f}.append(`[{"id":9,"v":9}]`)
			f.give(`"delete","before":{"id":3,"v":0}`, `"insert","after":{"id":3,"v":0}`)
			f.commit()
			f.give(`"delete","before":{"id":9,"v":9}`)
			f.commit()
		},
		"once the catalog shows only its last snapshot": func(f *fixture) {
			current := otherEngine{f}.load()
			older := slices.DeleteFunc(slices.Clone(current.Metadata().Snapshots()), func(s table.Snapshot) bool { return s.SnapshotID == current.CurrentSnapshot().SnapshotID })
			otherEngine{f}.update(removeSnapshots(older)...)
			f.reopen()
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, key := range []string{`"id"`, ""} {
				f := startCopy(t, key)
				otherEngine{f}.compact()
				afterwards(f)
				f.must(f.endCopy())
				f.expect("[2,0] [3,0]")
			}
		})
	}
}

func TestAFileOfOnlyNewRowsIsNotWrittenAgain(t *testing.T) {
	f := startCopy(t, `"id"`)
	f.putEach(1, 1)
	otherEngine{f}.compact()
	f.must(f.endCopy())
	f.expect("[1,0] [2,0] [3,0]")
	if files := slices.Collect(maps.Keys(f.lakeTable().files.data)); len(files) != 1 || !f.lakeTable().isForeign(files[0]) {
		t.Errorf("the table has the files %v, want the other engine's", files)
	}
}

func TestACopyStopsWhereOldRowsCannotBeFoundAgain(t *testing.T) {
	for name, meddle := range map[string]func(otherEngine){
		"the compacted files are gone": func(other otherEngine) {
			other.compact()
			other.expire()
		},
		"an old row is changed": func(other otherEngine) {
			other.transact(func(tx *table.Transaction) { other.must(tx.Delete(other.Context(), iceberg.AlwaysTrue{}, nil)) })
			other.append(`[{"id":1,"v":7},{"id":2,"v":0},{"id":3,"v":0}]`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := startCopy(t, `"id"`)
			meddle(otherEngine{f})
			f.putEach(4, 4)
			// A later compaction must not make up for the earlier one.
			otherEngine{f}.compact()
			if err := f.endCopy(); !errors.Is(err, errForeignFiles) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheSinkKnowsItsFilesBehindAHash(t *testing.T) {
	f := newFixture(t, "id INT; v INT", `"id"`,
		"table.properties."+table.ObjectStoreEnabledKey, "true", "table.properties."+table.WriteObjectStorePartitionedPathsKey, "false")
	f.putEach(1, 2)
	f.copyAgain(2)
	f.expect("[2,1]")
}

func TestKeptRowsOutliveACompactionAndTheRewriteOfAnAdoption(t *testing.T) {
	f := newFixture(t, "id INT; v INT", `"id"`)
	f.putEach(1, 1)
	f.must(f.apply(egress.Control{Change: schema.Change{Kind: event.KeepRows, Before: f.table, After: f.table, Detail: schema.Detail{Loss: schema.Truncated}}}))
	otherEngine{f}.compact()
	f.run = "second"
	f.reopen()
	f.must(f.create("id INT; v STRING", `"id"`))
	f.signal(event.CopyBegin)
	f.signal(event.CopyEnd)
	f.expect(`[1,"0"]`)
}
