package iceberg

import (
	"bufio"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/schema"
)

const (
	// rowGroupSize is how many bytes of values make a row group.
	rowGroupSize = 16 << 20
	// recordSize is how many go to the library at once. So few are still in the processor's cache when it encodes them.
	recordSize = 512 << 10
)

// fileWriter writes one Parquet file. A row's position is its place in the order of appending.
type fileWriter struct {
	storage icebergio.WriteFileIO
	// description lacks only what the finished file tells.
	description table.DataFileArgs
	builder     *array.RecordBuilder
	// buffered bytes are in the builder, and grouped ones in the row group that is open.
	buffered, grouped int
	// unbounded are the columns with a value too long for Parquet's statistics. The library would take the file's
	// bounds from the other row groups alone, and a filtered scan would then miss rows.
	unbounded map[string]bool

	// These are nil until the first record, so a table with few rows holds no open file.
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

// describeFile is what is known of a data file before it is written.
func (v view) describeFile(path string, layout *iceberg.Schema, part *partition) table.DataFileArgs {
	return table.DataFileArgs{
		FilePath: path, Format: iceberg.ParquetFile, FormatVersion: v.head.version, Content: iceberg.EntryContentData,
		Schema: layout, Spec: v.head.specs[part.specID], PartitionValues: part.values, Properties: v.head.properties,
	}
}

func newFileWriter(storage icebergio.WriteFileIO, description table.DataFileArgs) (*fileWriter, error) {
	layout, err := table.SchemaToArrowSchema(description.Schema, nil, true, false)
	if err != nil {
		return nil, err
	}
	builder := array.NewRecordBuilder(recycled, layout)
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
	if w.buffered < recordSize {
		return nil
	}
	// The next record will be much like this one, and need not grow by doubling.
	rows, sizes := w.builder.Field(0).Len(), make([]int, len(row))
	for i, column := range w.builder.Fields() {
		if text, isText := column.(textBuilder); isText {
			sizes[i] = min(text.DataLen(), recordSize) * 17 / 16
		}
	}
	err := w.flush()
	w.builder.Reserve(rows * 17 / 16)
	for i, column := range w.builder.Fields() {
		if sizes[i] > 0 {
			column.(textBuilder).ReserveData(sizes[i])
		}
	}
	return err
}

type textBuilder interface {
	DataLen() int
	ReserveData(int)
}

func sizeOf(v schema.Value) int {
	size := 8 + len(v.Text())
	for _, item := range v.Items() {
		size += sizeOf(item)
	}
	return size
}

func (w *fileWriter) open(first arrow.RecordBatch) error {
	properties, err := encodingOf(first, w.description.Properties)
	if err != nil {
		return err
	}
	if w.file, err = w.storage.Create(w.description.FilePath); err != nil {
		return err
	}
	w.out = &countingWriter{Writer: bufio.NewWriterSize(w.file, 64<<10)}
	w.parquet, err = pqarrow.NewFileWriter(w.builder.Schema(), w.out, properties, pqarrow.NewArrowWriterProperties(pqarrow.WithAllocator(recycled)))
	return err
}

// flush adds the buffered rows to a row group.
func (w *fileWriter) flush() error {
	if w.buffered == 0 {
		return nil
	}
	record := w.builder.NewRecordBatch()
	defer record.Release()
	if w.parquet == nil {
		if err := w.open(record); err != nil {
			return err
		}
	}
	if w.grouped >= rowGroupSize {
		if err := w.parquet.NewBufferedRowGroupChecked(); err != nil {
			return err
		}
		w.grouped = 0
	}
	w.buffered, w.grouped = 0, w.grouped+w.buffered
	return w.parquet.WriteBuffered(record)
}

// size is the bytes of the row groups so far.
func (w *fileWriter) size() int64 {
	if w.out == nil {
		return 0
	}
	return w.out.count
}

// finish syncs the file, which must have a row, and returns its manifest entry. A failure removes the file.
func (w *fileWriter) finish() (iceberg.DataFile, error) {
	entry, err := w.close()
	if err != nil {
		w.discard()
		return nil, fmt.Errorf("cannot write %s: %w", w.description.FilePath, err)
	}
	return entry, nil
}

func (w *fileWriter) close() (iceberg.DataFile, error) {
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
