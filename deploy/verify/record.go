package verify

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/transform"
)

// record is a row in the sink's layout, after a header by which records sort:
//
//	group     the hash of the sink's key or, without one, of all columns that are compared
//	side      0 for the sink, and else the source's number from 1
//	identity  the hash of the source's key or, without one, of the source's row
//	sequence  the order in which the rows were met
//
// So all that bears on one key of the sink lies together, the sink's rows first, and within that the history of each
// row of a source.
type record []byte

// The places in a record.
const (
	sideAt     = 16
	identityAt = sideAt + 4
	sequenceAt = identityAt + 8
	originAt   = sequenceAt + 8
	beforeAt   = originAt + 1
	presenceAt = beforeAt + 1
	keepingAt  = presenceAt + 1
	rowAt      = keepingAt + 1
)

func (r record) group() []byte                { return r[:sideAt] }
func (r record) side() int                    { return int(binary.BigEndian.Uint32(r[sideAt:])) }
func (r record) sourceRow() []byte            { return r[:sequenceAt] }
func (r record) sequence() uint64             { return binary.BigEndian.Uint64(r[sequenceAt:]) }
func (r record) origin() ingest.Origin        { return ingest.Origin(r[originAt]) }
func (r record) isBefore() bool               { return r[beforeAt] != 0 }
func (r record) presence() transform.Presence { return transform.Presence(r[presenceAt]) }
func (r record) keeping() egress.Keeping      { return egress.Keeping(r[keepingAt]) }

// values decodes the row into the room of another. Its text shares the record's memory.
func (r record) values(layout *schema.Table, row []schema.Value) ([]schema.Value, error) {
	err := event.EachChange(r[rowAt:], layout, func(change *event.Change) error {
		row = append(row[:0], change.After...)
		return nil
	})
	return row, err
}

// header is what a record says of its row.
type header struct {
	side     int
	identity uint64
	origin   ingest.Origin
	before   bool
	presence transform.Presence
	keeping  egress.Keeping
}

// longestCell is as much of a text as is ever shown. A hash stands for the rest.
const longestCell = 80

// recorder makes the records of one sink table.
type recorder struct {
	layout *schema.Table
	// grouping are the columns that make a row's group.
	grouping []int
	spill    *spill
	// respell is that of the table's egress.Version.
	respell func(column int, v schema.Value) schema.Value
	// seed is random, so that no input can aim for a collision.
	seed     uint64
	sequence uint64

	encoded, cells []byte
	row            []schema.Value
}

func newRecorder(layout *schema.Table, grouping []int, into *spill) *recorder {
	return &recorder{layout: layout, grouping: grouping, spill: into, seed: rand.Uint64()}
}

func (r *recorder) hash(table *schema.Table, columns []int, row []schema.Value) xxh3.Uint128 {
	r.encoded = r.encoded[:0]
	for _, i := range columns {
		r.encoded = event.AppendValue(r.encoded, &table.Columns[i].Type, row[i])
	}
	return xxh3.Hash128Seed(r.encoded, r.seed)
}

// add takes a row, which is nil if it is dirty.
func (r *recorder) add(h header, row []schema.Value) error {
	group := xxh3.Uint128{Hi: h.identity}
	if row != nil {
		row = r.respelled(row)
		group = r.hash(r.layout, r.grouping, row)
	}
	r.sequence++
	out := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(r.encoded[:0], group.Hi), group.Lo)
	out = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(out, uint32(h.side)), h.identity)
	out = append(binary.BigEndian.AppendUint64(out, r.sequence), byte(h.origin), byte(schema.BoolValue(h.before).Int()), byte(h.presence), byte(h.keeping))
	r.encoded = event.AppendChange(out, r.layout, &event.Change{After: r.shorten(row)})
	return r.spill.add(r.encoded)
}

func (r *recorder) respelled(row []schema.Value) []schema.Value {
	if r.respell == nil {
		return row
	}
	row = slices.Clone(row)
	for i, v := range row {
		if !v.IsNull() {
			row[i] = r.respell(i, v)
		}
	}
	return row
}

// shorten cuts long cells. One that is cut is longer than any that is not, so equal cells stay equal and no others.
func (r *recorder) shorten(row []schema.Value) []schema.Value {
	r.row = append(r.row[:0], row...)
	r.cells = r.cells[:0]
	for i, v := range row {
		if text := v.Text(); len(text) > longestCell {
			start := len(r.cells)
			r.cells = binary.BigEndian.AppendUint64(append(r.cells, text[:longestCell]...), xxh3.HashStringSeed(text, r.seed))
			r.row[i] = schema.BytesValue(r.cells[start:])
		}
	}
	if row == nil {
		return nil
	}
	return r.row
}
