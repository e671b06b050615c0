package iceberg

import (
	"bytes"
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/schema"
)

// The field ids that the Iceberg specification gives the two columns of a position delete file.
const (
	deletedPathID     = 2147483546
	deletedPositionID = 2147483545
)

// contents are the live files of a table's current snapshot.
type contents struct {
	data    []iceberg.ManifestEntry
	deletes []iceberg.DataFile
}

func (t *lakeTable) contents() (c contents, err error) {
	snapshot := t.current.CurrentSnapshot()
	if snapshot == nil {
		return c, nil
	}
	manifests, err := snapshot.Manifests(t.storage)
	if err != nil {
		return c, err
	}
	for _, manifest := range manifests {
		for entry, err := range manifest.Entries(t.storage, true) {
			switch {
			case err != nil:
				return c, err
			case entry.DataFile().ContentType() == iceberg.EntryContentEqDeletes || entry.DataFile().FileFormat() != iceberg.ParquetFile:
				return c, errors.New("another engine has added equality deletes or files that are not Parquet; compact the table with that engine")
			case entry.DataFile().ContentType() == iceberg.EntryContentData:
				c.data = append(c.data, entry)
			default:
				c.deletes = append(c.deletes, entry.DataFile())
			}
		}
	}
	return c, nil
}

// split divides the data files by whether they were committed at or before a sequence number. A delete file goes
// with the older files only if it names one of them and no other file.
func (c contents) split(sequence int64) (older, newer contents) {
	olderPaths := map[string]bool{}
	for _, entry := range c.data {
		if entry.SequenceNum() <= sequence {
			older.data, olderPaths[entry.DataFile().FilePath()] = append(older.data, entry), true
		} else {
			newer.data = append(newer.data, entry)
		}
	}
	for _, deletes := range c.deletes {
		lowest, highest := deletes.LowerBoundValues()[deletedPathID], deletes.UpperBoundValues()[deletedPathID]
		if bytes.Equal(lowest, highest) && olderPaths[string(lowest)] {
			older.deletes = append(older.deletes, deletes)
		} else {
			newer.deletes = append(newer.deletes, deletes)
		}
	}
	return older, newer
}

func (c contents) dataFiles() []iceberg.DataFile {
	files := make([]iceberg.DataFile, len(c.data))
	for i, entry := range c.data {
		files[i] = entry.DataFile()
	}
	return files
}

// deletedRows are the deleted positions of each data file.
type deletedRows map[string]*roaring64.Bitmap

func (d deletedRows) of(path string) *roaring64.Bitmap {
	if d[path] == nil {
		d[path] = roaring64.New()
	}
	return d[path]
}

func (t *lakeTable) readDeletes(ctx context.Context, files []iceberg.DataFile) (deletedRows, error) {
	deleted := deletedRows{}
	for _, file := range files {
		err := readRows(ctx, t.storage, file.FilePath(), []int{deletedPathID, deletedPositionID}, 0, func(_ int64, row []schema.Value) error {
			deleted.of(row[0].Text()).Add(uint64(row[1].Int()))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return deleted, nil
}

// eachLiveRow visits the rows of a data file that are not deleted.
func (t *lakeTable) eachLiveRow(ctx context.Context, path string, deleted deletedRows, fieldIDs []int, visit func(position int64, row []schema.Value) error) error {
	gone := deleted[path]
	return readRows(ctx, t.storage, path, fieldIDs, 0, func(position int64, row []schema.Value) error {
		if gone != nil && gone.Contains(uint64(position)) {
			return nil
		}
		return visit(position, row)
	})
}

func idsOf(fields []iceberg.NestedField) []int {
	ids := make([]int, len(fields))
	for i, field := range fields {
		ids[i] = field.ID
	}
	return ids
}
