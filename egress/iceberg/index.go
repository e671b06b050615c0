package iceberg

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// index finds rows by key. It is a cache, built from the table's own files, so neither a restart nor another
// engine's compaction can make it wrong: a commit on top of a snapshot that it did not see is refused.
//
// A key is known by a 128-bit hash under a random seed, which no input can aim to collide.
type index struct {
	// columns are places in the table's rows, and signature tells when they no longer mean the same.
	columns   []int
	types     []schema.Type
	signature string
	seed      uint64
	encoded   []byte

	files []string
	rows  map[xxh3.Uint128]location
	// twins holds the further rows with the same key, which only a table without a primary key has.
	twins map[xxh3.Uint128][]location
}

type location struct{ file, position uint32 }

// identifying returns the columns that find a row: the key, or without one, all that a later event repeats.
func identifying(table *schema.Table) (columns []int) {
	for i, column := range table.Columns {
		if table.IsKey(column.Name) || len(table.PrimaryKey) == 0 && !column.Volatile {
			columns = append(columns, i)
		}
	}
	return columns
}

// prepareIndex builds the index, unless the one at hand still applies.
func (t *lakeTable) prepareIndex(ctx context.Context) error {
	fresh := &index{columns: identifying(t.layout), seed: rand.Uint64()}
	var fieldIDs []int
	for _, column := range fresh.columns {
		fieldIDs, fresh.types = append(fieldIDs, t.schema.Field(column).ID), append(fresh.types, t.layout.Columns[column].Type)
	}
	fresh.signature = fmt.Sprint(fieldIDs, fresh.types)
	if t.index != nil && t.index.signature == fresh.signature {
		t.index.columns = fresh.columns
		return nil
	}
	t.index = nil
	// Rows that are not committed yet count too.
	if err := t.finishFile(); err != nil {
		return err
	}
	files, err := t.contents()
	if err != nil {
		return err
	}
	deleted, err := t.readDeletes(ctx, files.deletes)
	if err != nil {
		return err
	}
	for path, positions := range t.delta.deleted {
		deleted.of(path).Or(positions)
	}
	fresh.rows, fresh.twins = map[xxh3.Uint128]location{}, map[xxh3.Uint128][]location{}
	row := make([]schema.Value, len(t.layout.Columns))
	for _, file := range append(files.dataFiles(), t.delta.finished...) {
		number := fresh.addFile(file.FilePath())
		err := t.eachLiveRow(ctx, file.FilePath(), deleted, fieldIDs, func(position int64, key []schema.Value) error {
			for i, column := range fresh.columns {
				row[column] = key[i]
			}
			fresh.add(fresh.key(row), location{number, uint32(position)})
			return nil
		})
		if err != nil {
			return err
		}
	}
	t.index = fresh
	return nil
}

func (x *index) addFile(path string) uint32 {
	x.files = append(x.files, path)
	return uint32(len(x.files) - 1)
}

func (x *index) key(row []schema.Value) xxh3.Uint128 {
	x.encoded = x.encoded[:0]
	for i, column := range x.columns {
		x.encoded = event.AppendValue(x.encoded, &x.types[i], row[column])
	}
	return xxh3.Hash128Seed(x.encoded, x.seed)
}

func (x *index) add(key xxh3.Uint128, at location) {
	if earlier, taken := x.replace(key, at); taken {
		x.twins[key] = append(x.twins[key], earlier)
	}
}

// replace points the key at a new row and returns the one that it had.
func (x *index) replace(key xxh3.Uint128, at location) (earlier location, taken bool) {
	earlier, taken = x.rows[key]
	x.rows[key] = at
	return earlier, taken
}

// remove takes one row with the key out.
func (x *index) remove(key xxh3.Uint128) (at location, found bool) {
	at, found = x.rows[key]
	switch twins := x.twins[key]; len(twins) {
	case 0:
		delete(x.rows, key)
	case 1:
		x.rows[key] = twins[0]
		delete(x.twins, key)
	default:
		x.rows[key], x.twins[key] = twins[len(twins)-1], twins[:len(twins)-1]
	}
	return at, found
}
