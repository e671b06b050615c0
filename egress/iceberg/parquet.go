package iceberg

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/schema"
)

// rowGroupSize is how many bytes of values make a row group.
const rowGroupSize = 16 << 20

// fileWriter writes one Parquet file. A row's position is its place in the order of appending.
type fileWriter struct {
	storage icebergio.WriteFileIO
	// description lacks only what the finished file tells.
	description table.DataFileArgs
	builder     *array.RecordBuilder
	rows        int64
	buffered    int
	// unbounded are the columns with a value too long for Parquet's statistics. The library would take the file's
	// bounds from the other row groups alone, and a filtered scan would then miss rows.
	unbounded map[string]bool

	// These are nil until the first row group, so a table with few rows holds no open file.
	file    icebergio.FileWriter
	out     *countingWriter
	parquet *pqarrow.FileWriter
}

type countingWriter struct {
	*bufio.Writer
	count int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.count += int64(len(p))
	return w.Writer.Write(p)
}

func newFileWriter(storage icebergio.WriteFileIO, description table.DataFileArgs) (*fileWriter, error) {
	layout, err := table.SchemaToArrowSchema(description.Schema, nil, true, false)
	if err != nil {
		return nil, err
	}
	description.Format, description.FormatVersion = iceberg.ParquetFile, 2
	builder := array.NewRecordBuilder(memory.DefaultAllocator, layout)
	return &fileWriter{storage: storage, description: description, builder: builder, unbounded: map[string]bool{}}, nil
}

func (w *fileWriter) append(row []schema.Value) error {
	for i, column := range w.builder.Fields() {
		if err := appendValue(column, row[i]); err != nil {
			return fmt.Errorf("column %s: %w", schema.Quote(w.builder.Schema().Field(i).Name), err)
		}
		size := sizeOf(row[i])
		if w.buffered += size; size > int(parquet.DefaultMaxStatsSize) {
			w.unbounded[w.builder.Schema().Field(i).Name] = true
		}
	}
	if w.rows++; w.buffered >= rowGroupSize {
		return w.flush()
	}
	return nil
}

func sizeOf(v schema.Value) int {
	size := 8 + len(v.Text())
	for _, item := range v.Items() {
		size += sizeOf(item)
	}
	return size
}

func codecNamed(name string) (codec compress.Compression, err error) {
	if err := codec.UnmarshalText([]byte(strings.ToUpper(name))); err != nil {
		return codec, err
	}
	_, err = compress.GetCodec(codec)
	return codec, err
}

func (w *fileWriter) open() error {
	codec, err := codecNamed(w.description.Properties.Get(table.ParquetCompressionKey, "zstd"))
	if err != nil {
		return fmt.Errorf("%s: %w", table.ParquetCompressionKey, err)
	}
	// Level 1 of zstd takes under half the time of its default for the same size, and covers for dictionaries.
	properties := parquet.NewWriterProperties(parquet.WithCompression(codec), parquet.WithCompressionLevel(1),
		parquet.WithDictionaryDefault(false), parquet.WithStoreDecimalAsInteger(true))
	if w.file, err = w.storage.Create(w.description.FilePath); err != nil {
		return err
	}
	w.out = &countingWriter{Writer: bufio.NewWriterSize(w.file, 64<<10)}
	w.parquet, err = pqarrow.NewFileWriter(w.builder.Schema(), w.out, properties, pqarrow.DefaultWriterProps())
	return err
}

// flush writes the buffered rows as a row group.
func (w *fileWriter) flush() error {
	if w.buffered == 0 {
		return nil
	}
	if w.parquet == nil {
		if err := w.open(); err != nil {
			return err
		}
	}
	group := w.builder.NewRecordBatch()
	defer group.Release()
	w.buffered = 0
	return w.parquet.Write(group)
}

// full reports whether the file has reached the table's target size.
func (w *fileWriter) full() bool {
	return w.buffered == 0 && w.out != nil &&
		w.out.count >= int64(w.description.Properties.GetInt(table.WriteTargetFileSizeBytesKey, table.WriteTargetFileSizeBytesDefault))
}

// finish syncs the file, which must have a row, and returns its manifest entry.
func (w *fileWriter) finish() (iceberg.DataFile, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	if err := errors.Join(w.parquet.Close(), w.out.Flush(), w.file.Close()); err != nil {
		return nil, err
	}
	footer, err := w.parquet.FileMetadata()
	if err != nil {
		return nil, err
	}
	w.description.Properties = maps.Clone(w.description.Properties)
	for leaf := range footer.Schema.NumColumns() {
		if w.unbounded[footer.Schema.ColumnRoot(leaf).Name()] {
			path, _ := w.description.Schema.FindColumnName(int(footer.Schema.Column(leaf).SchemaNode().FieldID()))
			w.description.Properties[table.MetricsModeColumnConfPrefix+"."+path] = "counts"
		}
	}
	w.description.Metadata, w.description.FileSize = footer, w.out.count
	return table.DataFileFromMetadata(w.description)
}

// discard removes a file that no commit will name.
func (w *fileWriter) discard() {
	if w.file != nil {
		_ = w.file.Close()
		_ = w.storage.Remove(w.description.FilePath) // else it only takes room
	}
}

var errEnough = errors.New("no more rows are wanted")

// readRows visits the rows of a Parquet file from a position on, with the values of the given top-level fields.
// A field that the file lacks reads NULL. visit may return errEnough.
func readRows(ctx context.Context, storage icebergio.IO, path string, fieldIDs []int, from int64, visit func(position int64, row []schema.Value) error) (err error) {
	defer func() {
		if errors.Is(err, errEnough) {
			err = nil
		}
	}()
	source, err := storage.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	footer, err := file.NewParquetReader(source)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	leaves, slots, err := selectColumns(footer, fieldIDs)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	reader, err := pqarrow.NewFileReader(footer, pqarrow.ArrowReadProperties{BatchSize: 4096}, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	row := make([]schema.Value, len(fieldIDs))
	position := int64(0)
	for group := range footer.NumRowGroups() {
		end := position + footer.RowGroup(group).NumRows()
		if end <= from {
			position = end
			continue
		}
		err := eachBatch(ctx, reader, leaves, group, func(columns []arrow.Array, count int) (err error) {
			for i := 0; i < count && err == nil; i, position = i+1, position+1 {
				for column := 0; column < len(columns) && err == nil; column++ {
					row[slots[column]], err = valueAt(columns[column], i)
				}
				if err == nil && position >= from {
					err = visit(position, row)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// selectColumns returns the leaf columns to read and, for each top-level column among them, its place in fieldIDs.
func selectColumns(footer *file.Reader, fieldIDs []int) (leaves, slots []int, err error) {
	layout := footer.MetaData().Schema
	for leaf := range layout.NumColumns() {
		id := int(layout.ColumnRoot(leaf).FieldID())
		if id < 0 {
			return nil, nil, errors.New("it has no field ids")
		}
		if slot := slices.Index(fieldIDs, id); slot >= 0 {
			if leaves = append(leaves, leaf); !slices.Contains(slots, slot) {
				slots = append(slots, slot)
			}
		}
	}
	return leaves, slots, nil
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
