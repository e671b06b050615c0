package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/schema"
)

var errEnough = errors.New("no more rows are wanted")

// eachLiveRow visits the rows of a data file that are not deleted.
func (v view) eachLiveRow(ctx context.Context, path string, rows int64, deleted *roaring.Bitmap, fields []iceberg.NestedField, visit func(position uint32, row []schema.Value) error) error {
	return v.readRows(ctx, path, rows, fields, 0, func(position uint32, row []schema.Value) error {
		if holds(deleted, position) {
			return nil
		}
		return visit(position, row)
	})
}

// readRows visits the rows of a Parquet file from a position on, with the values of the given top-level fields.
// A field that the file lacks reads its initial default. visit may return errEnough.
//
// It fails unless the file yields the rows that are listed for it, since the library can take a fault for its end.
func (v view) readRows(ctx context.Context, path string, rows int64, fields []iceberg.NestedField, from uint32, visit func(position uint32, row []schema.Value) error) (err error) {
	defer func() {
		if errors.Is(err, errEnough) {
			err = nil
		}
	}()
	source, err := v.storage.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("a file of the table is missing (%w); restore it, or drop the table and run jetcdc reset", err)
	}
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	// Another engine's row group may be too large to hold whole.
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, max(64<<10, 8<<20/int64(len(fields)+7))
	footer, err := file.NewParquetReader(source, file.WithReadProps(properties))
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	leaves, slots, err := selectColumns(footer, fields)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w; rewrite the table's files with the engine that wrote it", path, err)
	}
	allocator := memory.DefaultAllocator
	if v.transient {
		allocator = recycled
	}
	reader, err := pqarrow.NewFileReader(footer, pqarrow.ArrowReadProperties{BatchSize: batchRows(footer)}, allocator)
	if err != nil {
		return err
	}
	row := make([]schema.Value, len(fields))
	for i, field := range fields {
		if !slices.Contains(slots, i) {
			if row[i], err = initialValue(field); err != nil {
				return err
			}
		}
	}
	position := uint32(0)
	for group := range footer.NumRowGroups() {
		end := position + uint32(footer.RowGroup(group).NumRows())
		if end <= from {
			position = end
			continue
		}
		err := eachBatch(ctx, reader, leaves, group, func(columns []arrow.Array, count int) (err error) {
			for i := 0; i < count && err == nil; i, position = i+1, position+1 {
				if position < from {
					continue
				}
				for column := 0; column < len(columns) && err == nil; column++ {
					row[slots[column]], err = valueAt(columns[column], i)
				}
				if err == nil {
					err = visit(position, row)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
		if position != end {
			return damaged(path, "rows", int64(position), int64(end))
		}
	}
	if int64(position) != rows {
		return damaged(path, "rows", int64(position), rows)
	}
	return ctx.Err()
}

func damaged(path, what string, found, listed int64) error {
	return fmt.Errorf("%s is damaged: it yields %d %s, where %d are listed; restore it, or drop the table and run jetcdc reset", path, found, what, listed)
}

// batchRows is how many rows fit the processor's cache.
func batchRows(footer *file.Reader) int64 {
	size := int64(1)
	for group := range footer.NumRowGroups() {
		size += footer.RowGroup(group).ByteSize()
	}
	return min(4096, 1+(128<<10)*footer.NumRows()/size)
}

// selectColumns returns the leaf columns to read and, for each top-level column among them, its place in fields.
func selectColumns(footer *file.Reader, fields []iceberg.NestedField) (leaves, slots []int, err error) {
	layout, ids := footer.MetaData().Schema, idsOf(fields)
	found := map[int][]int{}
	for leaf := range layout.NumColumns() {
		id := int(layout.ColumnRoot(leaf).FieldID())
		if id < 0 {
			return nil, nil, errors.New("it has no field ids")
		}
		if slot := slices.Index(ids, id); slot >= 0 {
			if leaves = append(leaves, leaf); found[slot] == nil {
				slots = append(slots, slot)
			}
			found[slot] = append(found[slot], int(layout.Column(leaf).SchemaNode().FieldID()))
		}
	}
	// The parts of a nested value are read by place.
	for _, slot := range slots {
		if !slices.Equal(found[slot], leafIDs(fields[slot])) {
			return nil, nil, fmt.Errorf("its column %s has other fields than the table's", schema.Quote(fields[slot].Name))
		}
	}
	return leaves, slots, nil
}

func leafIDs(field iceberg.NestedField) (ids []int) {
	nested, isNested := field.Type.(iceberg.NestedType)
	if !isNested {
		return []int{field.ID}
	}
	for _, part := range nested.Fields() {
		ids = append(ids, leafIDs(part)...)
	}
	return ids
}

func eachBatch(ctx context.Context, reader *pqarrow.FileReader, leaves []int, group int, visit func(columns []arrow.Array, count int) error) error {
	if len(leaves) == 0 {
		return visit(nil, int(reader.ParquetReader().RowGroup(group).NumRows()))
	}
	batches, err := reader.GetRecordReader(ctx, leaves, []int{group})
	if err != nil {
		return err
	}
	defer batches.Release()
	for ctx.Err() == nil && batches.Next() {
		if err := visit(batches.RecordBatch().Columns(), int(batches.RecordBatch().NumRows())); err != nil {
			return err
		}
	}
	if err := batches.Err(); !errors.Is(err, io.EOF) && err != nil {
		return err
	}
	return ctx.Err()
}
