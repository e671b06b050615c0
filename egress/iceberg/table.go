package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// The checkpoint of a table is in its properties, since expiry can remove the snapshot whose summary had it.
const (
	checkpointVersion = 1

	versionKey  = "jetcdc.format-version"
	pipelineKey = "jetcdc.pipeline"
	runKey      = "jetcdc.run"
	batchKey    = "jetcdc.batch"
	stepKey     = "jetcdc.step"
	batchIDKey  = "jetcdc.batch-id"
	positionKey = "jetcdc.source-position"
	// keyKey holds the primary key, which identifier fields cannot always express.
	keyKey = "jetcdc.primary-key"
	// historyKey marks a table that holds more than its source on purpose.
	historyKey = "jetcdc.keeps-history"
	// inheritedKey marks a table without a key that holds an earlier run's rows, until a copy begins to replace them.
	inheritedKey = "jetcdc.inherited"
	// During a copy, data files up to the sequence number under sweepKey hold only rows that the copy replaces.
	sweepKey = "jetcdc.sweep-through"
	// pruneKey marks a copy that sweeps even if the table keeps history.
	pruneKey = "jetcdc.pruning"
	// During a copy that cannot be resumed, data files after the sequence number under attemptKey are its own.
	attemptKey = "jetcdc.attempt-after"
)

// lakeTable is an Iceberg table that this run writes.
type lakeTable struct {
	id      schema.ID
	session *egress.Session
	catalog catalog.Catalog
	storage icebergio.WriteFileIO
	current *table.Table
	// mark is the last that the table has, or zero if it is an earlier run's.
	mark egress.Mark

	// schema is the table's, or the one that the next commit gives it. required are its required columns.
	schema   *iceberg.Schema
	required []int
	// layout is schema as rows see it, with the key and the traits of wanted.
	layout, wanted *schema.Table

	// index is nil for a log, and until rows come.
	index *index
	delta delta
}

func identifier(id schema.ID) table.Identifier {
	if id.Schema == "" {
		return table.Identifier{"default", id.Name}
	}
	return id.Parts()
}

func checkpoint(session *egress.Session, mark egress.Mark) iceberg.Properties {
	return iceberg.Properties{
		versionKey: strconv.Itoa(checkpointVersion), pipelineKey: session.Pipeline, runKey: session.Run,
		batchKey: strconv.FormatUint(mark.Batch, 10), stepKey: strconv.Itoa(mark.Step), batchIDKey: mark.BatchID, positionKey: mark.Position,
	}
}

// openTable refuses a table that is neither this run's nor that of a run which a reset has ended.
func openTable(ctx context.Context, id schema.ID, session *egress.Session, tables catalog.Catalog, current *table.Table) (*lakeTable, error) {
	t := &lakeTable{id: id, session: session, catalog: tables, current: current}
	properties := current.Properties()
	switch run := properties[runKey]; {
	case properties.GetInt(versionKey, 0) > checkpointVersion:
		return nil, fmt.Errorf("its checkpoint has format version %s: %w", properties[versionKey], event.ErrNewerFormat)
	case run == "":
		return nil, errors.New("the table exists, and jetcdc did not write it; drop it, or route to another table")
	case run == session.Run:
		batch, err := strconv.ParseUint(properties[batchKey], 10, 64)
		if err != nil {
			return nil, fmt.Errorf("its property %s is damaged; run jetcdc reset", batchKey)
		}
		t.mark = egress.Mark{Batch: batch, Step: properties.GetInt(stepKey, 0), BatchID: properties[batchIDKey]}
		if err := session.Verify(ctx, t.mark); err != nil {
			return nil, err
		}
	case !slices.Contains(session.Superseded, run):
		return nil, fmt.Errorf("another run wrote the table (pipeline %q, up to %s); use that run's data folder or NATS server, drop the table, or route to another",
			properties[pipelineKey], properties[positionKey])
	}
	if spec := current.Spec(); current.Metadata().Version() != 2 || !spec.IsUnpartitioned() {
		return nil, errors.New("another engine has partitioned the table or changed its format version; drop it and run jetcdc reset")
	}
	storage, err := current.FS(ctx)
	if err != nil {
		return nil, err
	}
	var writable bool
	if t.storage, writable = storage.(icebergio.WriteFileIO); !writable {
		return nil, fmt.Errorf("cannot write to %s", current.Location())
	}
	t.useSchema(current.Schema())
	return t, nil
}

func (t *lakeTable) useSchema(s *iceberg.Schema) {
	t.schema, t.required = s, nil
	for i, field := range s.Fields() {
		if field.Required {
			t.required = append(t.required, i)
		}
	}
}

// prepareForRows lays the table out for rows that are meant for the wanted schema.
func (t *lakeTable) prepareForRows(ctx context.Context, wanted *schema.Table) (err error) {
	if t.wanted == wanted {
		return nil
	}
	if t.current.Properties()[inheritedKey] != "" {
		return errors.New("the table has no key and holds rows from before the reset, which no copy replaces, so reading the source again would double them; drop it and run jetcdc reset")
	}
	layout := wanted.Clone()
	if layout.Columns, err = columnsOf(t.schema); err != nil {
		return err
	}
	for i, column := range layout.Columns {
		j := wanted.Index(column.Name)
		layout.Columns[i].Volatile = j < 0 || wanted.Columns[j].Volatile
	}
	for _, column := range wanted.Columns {
		if layout.Index(column.Name) < 0 {
			return fmt.Errorf("another engine has dropped or renamed column %s; undo that, or run jetcdc reset", schema.Quote(column.Name))
		}
	}
	t.layout = layout
	if !layout.IsLog() {
		if err := t.prepareIndex(ctx); err != nil {
			return err
		}
	}
	t.wanted = wanted
	return nil
}

// checkProperty refuses table properties that this sink would not keep to.
func checkProperty(name, value string) error {
	switch {
	case strings.HasPrefix(name, "jetcdc."):
		return fmt.Errorf("the property %s is jetcdc's own; remove it", name)
	case name == table.PropertyFormatVersion && value != "2", name == "write.format.default" && !strings.EqualFold(value, "parquet"):
		return fmt.Errorf("%s=%s is not supported; tables are Parquet in format version 2", name, value)
	case name == table.ParquetCompressionKey:
		if _, err := codecNamed(value); err != nil {
			return fmt.Errorf("%s=%s is not supported; use zstd, snappy, gzip or uncompressed", name, value)
		}
	}
	return nil
}

func keyText(wanted *schema.Table) string {
	names := make([]string, len(wanted.PrimaryKey))
	for i, name := range wanted.PrimaryKey {
		names[i] = schema.Quote(name)
	}
	return "(" + strings.Join(names, ", ") + ")"
}
