package iceberg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// These bound all tables together.
const (
	maxBuffered  = 3 * rowGroupSize
	maxOpenFiles = 128
)

// writer is the egress.Writer of a catalog.
type writer struct {
	sink         *Sink
	session      egress.Session
	catalog      catalog.Catalog
	closeCatalog func() error
	tables       map[schema.ID]*lakeTable
	// written are the tables that have been given rows since the last commit.
	written map[schema.ID]*lakeTable
}

func newWriter(sink *Sink, session egress.Session, tables catalog.Catalog, closeCatalog func() error) *writer {
	return &writer{
		sink: sink, session: session, catalog: tables, closeCatalog: closeCatalog,
		tables: map[schema.ID]*lakeTable{}, written: map[schema.ID]*lakeTable{},
	}
}

var errNoTable = errors.New("the table is no longer in the catalog; run jetcdc reset to copy it again")

func (w *writer) load(ctx context.Context, id schema.ID) (*lakeTable, error) {
	if t := w.tables[id]; t != nil {
		return t, nil
	}
	current, err := w.catalog.LoadTable(ctx, identifier(id))
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, errNoTable
	}
	if err != nil {
		return nil, err
	}
	t, err := openTable(ctx, id, &w.session, w.catalog, current)
	if err == nil {
		w.tables[id] = t
	}
	return t, err
}

// checkHolds refuses a warehouse that has lost commits, as by being restored from a backup.
func (w *writer) checkHolds(ctx context.Context) error {
	for id, batch := range w.session.Holds {
		t, err := w.load(ctx, id)
		if err == nil && t.mark.Batch < batch {
			err = fmt.Errorf("it has batch %d, but batch %d was committed to it, so it was replaced by an older copy; run jetcdc reset to copy it again", t.mark.Batch, batch)
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", id, err)
		}
	}
	return nil
}

// Table implements egress.Writer.
func (w *writer) Table(ctx context.Context, mark egress.Mark, wanted *schema.Table) (egress.Table, error) {
	t, err := w.load(ctx, wanted.ID)
	if err != nil || !mark.After(t.mark) {
		return nil, err
	}
	if err := t.prepareForRows(ctx, wanted); err != nil {
		return nil, err
	}
	w.written[t.id] = t
	return t, nil
}

// EndBatch implements egress.Writer.
func (w *writer) EndBatch() (err error) {
	buffered, open := 0, 0
	for _, t := range w.written {
		if file := t.delta.open; file != nil {
			if buffered += file.buffered; file.file != nil {
				open++
			}
		}
	}
	if buffered < maxBuffered {
		return nil
	}
	for _, t := range w.written {
		switch file := t.delta.open; {
		case file == nil:
		case file.file != nil:
			err = file.flush()
		case open < maxOpenFiles:
			open++
			err = file.flush()
		default:
			err = t.finishFile()
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", t.id, err)
		}
	}
	return nil
}

// Commit implements egress.Writer.
func (w *writer) Commit(ctx context.Context, mark egress.Mark) error {
	for id, t := range w.written {
		if err := t.commitDelta(ctx, mark); err != nil {
			return fmt.Errorf("table %s: %w", id, err)
		}
		delete(w.written, id)
	}
	return nil
}

// Close implements egress.Writer.
func (w *writer) Close() error {
	for _, t := range w.tables {
		t.discardDelta()
	}
	return w.closeCatalog()
}

// Apply implements egress.Writer.
func (w *writer) Apply(ctx context.Context, mark egress.Mark, control egress.Control) (egress.Job, error) {
	if len(control.After.PartitionKeys) > 0 {
		return nil, errors.New("the iceberg sink does not partition tables; remove partition-keys")
	}
	t, err := w.load(ctx, control.After.ID)
	switch {
	case errors.Is(err, errNoTable) && control.Kind == schema.CreateTable:
		return nil, w.create(ctx, mark, control.After)
	case errors.Is(err, errNoTable) && control.Kind == schema.DropTable:
		return nil, nil
	case err != nil || !mark.After(t.mark):
		return nil, err
	}
	t.wanted = nil
	switch control.Kind {
	case schema.DropTable:
		// The commit proves that this writer has not been replaced. It leaves the mark, so a crash repeats the drop.
		if err := t.commit(ctx, commit{mark: t.mark, beforeDrop: true}); err != nil {
			return nil, err
		}
		delete(w.tables, t.id)
		slog.Info("dropping the table from the catalog; its files stay", "table", t.id, "metadata", t.current.MetadataLocation())
		return nil, w.catalog.DropTable(ctx, t.current.Identifier())
	case schema.TruncateTable:
		all, err := t.contents()
		if err != nil {
			return nil, err
		}
		return nil, t.commit(ctx, commit{mark: mark, replacements: []replacement{{removed: all}}, unset: []string{inheritedKey}})
	case event.ChangeKey:
		return nil, t.changeKey(ctx, mark, control)
	case schema.CreateTable, schema.AddColumn, schema.AlterColumnType, schema.RenameColumn, schema.DropColumn, schema.AlterComment:
		return t.reshape(ctx, mark, control.Change)
	default:
		return nil, t.followCopy(ctx, mark, control)
	}
}

const commentKey = "comment"

func (w *writer) create(ctx context.Context, mark egress.Mark, wanted *schema.Table) error {
	properties := iceberg.Properties{table.MetadataDeleteAfterCommitEnabledKey: "true", table.MetadataPreviousVersionsMaxKey: "10"}
	maps.Copy(properties, w.sink.tables.properties)
	for _, option := range wanted.Options {
		if err := checkProperty(option.Key, option.Value); err != nil {
			return fmt.Errorf("table-options: %w", err)
		}
		properties[option.Key] = option.Value
	}
	maps.Copy(properties, traits(wanted))
	maps.Copy(properties, checkpoint(&w.session, mark))

	var fields []iceberg.NestedField
	var ids fieldIDs
	for _, column := range wanted.Columns {
		fields = append(fields, newField(column, column.Type.NotNull, &ids))
	}
	_, err := w.catalog.CreateTable(ctx, identifier(wanted.ID), newSchema(0, fields, wanted.PrimaryKey), catalog.WithProperties(properties))
	if errors.Is(err, catalog.ErrTableAlreadyExists) {
		return fmt.Errorf("%w: %w", egress.ErrConflict, err)
	}
	if err == nil {
		w.session.Committed(wanted.ID, mark.Batch)
	}
	return err
}

// traits are the properties that follow from a table's schema.
func traits(wanted *schema.Table) iceberg.Properties {
	properties := iceberg.Properties{keyKey: keyText(wanted)}
	if wanted.Comment != "" {
		properties[commentKey] = wanted.Comment
	}
	if wanted.KeepsHistory {
		properties[historyKey] = "true"
	}
	return properties
}
