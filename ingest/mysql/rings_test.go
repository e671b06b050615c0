package mysql

import (
	"testing"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

func ringTable(key ...string) *schema.Table {
	integer := schema.Type{Kind: schema.Int}
	return &schema.Table{ID: schema.ID{Name: "t"}, PrimaryKey: key, Columns: []schema.Column{{Name: "id", Type: integer}, {Name: "p", Type: integer}}}
}

// ringRow takes 0 for NULL.
func ringRow(id, parent int64) []schema.Value {
	if parent == 0 {
		return []schema.Value{schema.IntValue(id), schema.Null}
	}
	return []schema.Value{schema.IntValue(id), schema.IntValue(parent)}
}

func TestOnlyTheRepeatedDeleteOfARingIsLeftOut(t *testing.T) {
	deleted, inserted := event.Change{Before: ringRow(1, 1)}, event.Change{After: ringRow(1, 1)}
	for name, c := range map[string]struct {
		table   *schema.Table
		changes []event.Change
		kept    int
	}{
		"a ring":                  {ringTable("id"), []event.Change{deleted, {Before: ringRow(2, 1)}, deleted}, 2},
		"a row that is put back":  {ringTable("id"), []event.Change{deleted, inserted, deleted}, 3},
		"a row that takes a key":  {ringTable("id"), []event.Change{deleted, {Before: ringRow(2, 1), After: ringRow(1, 1)}, deleted}, 3},
		"an insert without a key": {ringTable("id"), []event.Change{deleted, {After: []schema.Value{schema.Absent, schema.Null}}, deleted}, 3},
		"equal rows":              {ringTable(), []event.Change{deleted, deleted}, 2},
	} {
		var statement rings
		kept := 0
		for _, change := range c.changes {
			if keep, err := statement.mend(c.table, &change); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if keep {
				kept++
			}
		}
		if kept != c.kept {
			t.Errorf("%s: %d changes go out, want %d", name, kept, c.kept)
		}
	}
}

func TestADeleteAfterItsOwnCascadeHasTheLastImage(t *testing.T) {
	for _, table := range []*schema.Table{ringTable("id"), ringTable()} {
		var statement rings
		if _, err := statement.mend(table, &event.Change{Before: ringRow(1, 1), After: ringRow(1, 0)}); err != nil {
			t.Fatal(err)
		}
		stale := event.Change{Before: ringRow(1, 1)}
		keep, err := statement.mend(table, &stale)
		hasKey := len(table.PrimaryKey) > 0
		if keep != hasKey || (err == nil) != hasKey || stale.Before[1].IsNull() != hasKey {
			t.Errorf("with the key %v, the delete is %v, kept %t: %v", table.PrimaryKey, stale.Before, keep, err)
		}
	}
}
