package iceberg

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/egress"
)

// commit is one atomic step of a table: files, schema and checkpoint together.
//
// Every commit adds a snapshot and asserts its parent, because nothing else fences a writer that was replaced.
type commit struct {
	mark egress.Mark
	// schema, if not nil, replaces the table's.
	schema *iceberg.Schema
	// replacements become one snapshot each, in order.
	replacements []replacement
	// files are added as a row delta.
	files []iceberg.DataFile
	set   iceberg.Properties
	unset []string
	// extra are metadata updates that a transaction has no method for.
	extra []table.Update
	// beforeDrop says that the table will not be there to hold this commit.
	beforeDrop bool
}

type replacement struct {
	removed contents
	added   []iceberg.DataFile
}

// fencedCatalog adds updates to a transaction's own, and puts the commit's requirements in place of its.
type fencedCatalog struct {
	table.CatalogIO
	requirements []table.Requirement
	first        []table.Update
}

func (c fencedCatalog) CommitTable(ctx context.Context, id table.Identifier, _ []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	return c.CatalogIO.CommitTable(ctx, id, c.requirements, slices.Concat(c.first, updates))
}

// snapshotID is nil for a table without a snapshot.
func snapshotID(of *table.Table) *int64 {
	if snapshot := of.CurrentSnapshot(); snapshot != nil {
		return &snapshot.SnapshotID
	}
	return nil
}

func (t *lakeTable) commit(ctx context.Context, c commit) error {
	base := t.current.Metadata()
	fenced := fencedCatalog{CatalogIO: t.catalog, first: c.extra, requirements: []table.Requirement{
		table.AssertTableUUID(base.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, snapshotID(t.current)),
		table.AssertCurrentSchemaID(base.CurrentSchema().ID),
	}}
	staged := base
	if c.schema != nil && !c.schema.Equals(base.CurrentSchema()) {
		var err error
		updates := schemaUpdates(base, c.schema)
		if staged, err = table.UpdateTableMetadata(base, updates, ""); err != nil {
			return err
		}
		fenced.first = append(fenced.first, updates...)
	}
	tx := table.New(t.current.Identifier(), staged, t.current.MetadataLocation(), t.current.FS, fenced).NewTransaction()
	if err := t.stage(ctx, tx, c); err != nil {
		return err
	}
	committed, err := tx.Commit(ctx)
	if committed == nil {
		return t.explain(ctx, err)
	}
	if err != nil {
		slog.Warn("the commit stands, but tidying up after it failed", "table", t.id, "cause", err)
	}
	storage := t.storage
	t.current = table.New(committed.Identifier(), committed.Metadata(), committed.MetadataLocation(), func(context.Context) (icebergio.IO, error) { return storage, nil }, t.catalog)
	t.mark = c.mark
	if !c.beforeDrop {
		t.session.Committed(t.id, c.mark.Batch)
	}
	t.useSchema(t.current.Schema())
	if len(c.replacements) > 0 {
		t.index = nil
	}
	return nil
}

func schemaUpdates(base table.Metadata, next *iceberg.Schema) []table.Update {
	id := 0
	for _, known := range base.Schemas() {
		if known.Equals(next) {
			return []table.Update{table.NewSetCurrentSchemaUpdate(known.ID)}
		}
		id = max(id, known.ID+1)
	}
	numbered := iceberg.NewSchemaWithIdentifiers(id, next.IdentifierFieldIDs, next.Fields()...)
	return []table.Update{table.NewAddSchemaUpdate(numbered), table.NewSetCurrentSchemaUpdate(-1)}
}

func (t *lakeTable) stage(ctx context.Context, tx *table.Transaction, c commit) error {
	summary := checkpoint(t.session, c.mark)
	snapshots := 0
	for _, r := range c.replacements {
		if len(r.removed.data) == 0 {
			continue
		}
		if err := tx.ReplaceFiles(ctx, r.removed.dataFiles(), r.added, r.removed.deletes, maps.Clone(summary), table.WithoutAutoNameMapping()); err != nil {
			return err
		}
		snapshots++
	}
	var err error
	if len(c.files) > 0 {
		rows := tx.NewRowDelta(maps.Clone(summary))
		for _, file := range c.files {
			if file.ContentType() == iceberg.EntryContentData {
				rows.AddRows(file)
			} else {
				rows.AddDeletes(file)
			}
		}
		err = rows.Commit(ctx)
	} else if snapshots == 0 {
		err = appendNothing(ctx, tx, maps.Clone(summary))
	}
	if err != nil {
		return err
	}
	maps.Copy(summary, c.set)
	if err := tx.SetProperties(summary); err != nil || len(c.unset) == 0 {
		return err
	}
	return tx.RemoveProperties(c.unset)
}

// appendNothing adds a snapshot without files, which a row delta refuses to be.
func appendNothing(ctx context.Context, tx *table.Transaction, summary iceberg.Properties) error {
	staged, err := tx.StagedTable()
	if err != nil {
		return err
	}
	layout, err := table.SchemaToArrowSchema(staged.Schema(), nil, true, false)
	if err != nil {
		return err
	}
	nothing, err := array.NewRecordReader(layout, nil)
	if err != nil {
		return err
	}
	defer nothing.Release()
	return tx.Append(ctx, nothing, summary)
}

// explain tells a lost race from a failure by looking at the table, since catalogs word them alike.
func (t *lakeTable) explain(ctx context.Context, failure error) error {
	if now, err := t.catalog.LoadTable(ctx, t.current.Identifier()); err == nil && now.MetadataLocation() != t.current.MetadataLocation() {
		return fmt.Errorf("%w: %w", egress.ErrConflict, failure)
	}
	return fmt.Errorf("cannot commit: %w", failure)
}

// commitDelta commits the rows that the table was given.
func (t *lakeTable) commitDelta(ctx context.Context, mark egress.Mark) error {
	if err := t.finishDelta(); err != nil || len(t.delta.finished) == 0 {
		return err
	}
	// Once the catalog has been asked, the files may be the table's even if the answer is an error.
	files := t.delta.finished
	t.delta = delta{}
	return t.commit(ctx, commit{mark: mark, schema: t.schema, files: files})
}
