package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// delta is what a table has been given since its last commit.
type delta struct {
	open *fileWriter
	// openNumber is the open file's number in the index.
	openNumber uint32
	finished   []iceberg.DataFile
	deleted    deletedRows
}

// Schema implements egress.Table.
func (t *lakeTable) Schema() *schema.Table { return t.layout }

// Write implements egress.Table. With a key, an insert is an upsert, and a delete of an absent row does nothing.
func (t *lakeTable) Write(ctx context.Context, change *event.Change) error {
	keyed := len(t.layout.PrimaryKey) > 0
	if change.Before != nil {
		if change.Partial && !keyed {
			return errors.New("an update or delete lacks columns, and without a key that does not tell which row it means; give the table primary-keys in a transform rule")
		}
		t.deleteRows(change.Before)
	}
	if change.Remains != nil && change.Partial {
		return errors.New("an update that lacks columns moves a row to another key, so the row to be marked deleted is unknown; send whole rows")
	}
	if change.Remains != nil {
		if err := t.insert(change.Remains); err != nil {
			return err
		}
	}
	if change.After == nil {
		return nil
	}
	if change.Partial && change.Before == nil && keyed {
		at, found := t.index.rows[t.index.key(change.After)]
		if !found {
			return nil // there is no row to mark as deleted
		}
		if err := t.keepLastValues(ctx, change.After, at); err != nil {
			return err
		}
	}
	return t.insert(change.After)
}

// deleteRows deletes one row of a table without a key. With a key it deletes all that have it, since rows from
// before a change of key may repeat the new one.
func (t *lakeTable) deleteRows(row []schema.Value) {
	for key := t.index.key(row); ; {
		at, found := t.index.remove(key)
		if found {
			t.delete(at)
		}
		if !found || len(t.layout.PrimaryKey) == 0 {
			return
		}
	}
}

func (t *lakeTable) delete(at location) {
	if t.delta.deleted == nil {
		t.delta.deleted = deletedRows{}
	}
	t.delta.deleted.of(t.index.files[at.file]).Add(uint64(at.position))
}

func (t *lakeTable) insert(row []schema.Value) error {
	for _, i := range t.required {
		if row[i].IsNull() {
			if err := t.makeOptional(i); err != nil {
				return err
			}
		}
	}
	d := &t.delta
	if d.open == nil {
		var err error
		if d.open, err = t.newFile(t.schema, iceberg.EntryContentData); err != nil {
			return err
		}
		if t.index != nil {
			d.openNumber = t.index.addFile(d.open.description.FilePath)
		}
	}
	at := location{d.openNumber, uint32(d.open.rows)}
	if t.index != nil {
		if len(t.layout.PrimaryKey) > 0 {
			t.deleteRows(row)
		}
		t.index.add(t.index.key(row), at)
	}
	return t.appendRow(row)
}

// appendRow adds a row to the open file, and finishes that once it is full.
func (t *lakeTable) appendRow(row []schema.Value) error {
	if err := t.delta.open.append(row); err != nil || !t.delta.open.full() {
		return err
	}
	return t.finishFile()
}

// makeOptional lets rows keep flowing when the change that took a column's values away was not applied.
func (t *lakeTable) makeOptional(column int) error {
	if err := t.finishFile(); err != nil {
		return err
	}
	fields := t.schema.Fields()
	fields[column].Required = false
	t.useSchema(newSchema(0, fields, t.layout.PrimaryKey))
	return nil
}

// keepLastValues fills the NULLs of a row from a stored one.
func (t *lakeTable) keepLastValues(ctx context.Context, row []schema.Value, at location) error {
	if at.file == t.delta.openNumber {
		if err := t.finishFile(); err != nil {
			return err
		}
	}
	return readRows(ctx, t.storage, t.index.files[at.file], idsOf(t.schema.Fields()), int64(at.position), func(_ int64, last []schema.Value) error {
		for i := range row {
			if row[i].IsNull() {
				row[i] = last[i]
			}
		}
		return errEnough
	})
}

func (t *lakeTable) newFile(layout *iceberg.Schema, content iceberg.ManifestEntryContent) (*fileWriter, error) {
	locations, err := t.current.LocationProvider()
	if err != nil {
		return nil, err
	}
	name, properties := uuid.NewString()+".parquet", t.current.Properties()
	if content == iceberg.EntryContentPosDeletes {
		// Whole paths in the bounds tell readers, and contents.split, which data file this is for.
		name, properties = "deletes-"+name, iceberg.Properties{table.DefaultWriteMetricsModeKey: "full"}
	}
	return newFileWriter(t.storage, table.DataFileArgs{Schema: layout, Content: content, FilePath: locations.NewDataLocation(name), Properties: properties})
}

func (t *lakeTable) finishFile() error {
	d := &t.delta
	if d.open == nil {
		return nil
	}
	file, err := d.open.finish()
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", d.open.description.FilePath, err)
	}
	d.open, d.finished = nil, append(d.finished, file)
	return nil
}

// finishDelta completes the files of the delta: the data, and one delete file for each data file that loses
// rows, since some readers fail on a delete file that names several.
func (t *lakeTable) finishDelta() error {
	if err := t.finishFile(); err != nil {
		return err
	}
	d := &t.delta
	for _, path := range slices.Sorted(maps.Keys(d.deleted)) {
		var err error
		if d.open, err = t.newFile(iceberg.PositionalDeleteSchema, iceberg.EntryContentPosDeletes); err != nil {
			return err
		}
		for positions := d.deleted[path].Iterator(); positions.HasNext() && err == nil; {
			err = d.open.append([]schema.Value{schema.TextValue(path), schema.IntValue(int64(positions.Next()))})
		}
		if err != nil {
			return err
		}
		if err := t.finishFile(); err != nil {
			return err
		}
	}
	return nil
}

// discardDelta removes files that no commit was asked to name.
func (t *lakeTable) discardDelta() {
	if t.delta.open != nil {
		t.delta.open.discard()
	}
	for _, file := range t.delta.finished {
		_ = t.storage.Remove(file.FilePath()) // else it only takes room
	}
	t.delta = delta{}
}
