package postgres

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/jetcdc/jetcdc/schema"
)

// row is cells in the server's text, each after four bytes with its length. That is also how the server takes the
// elements of an array parameter.
type row []byte

const (
	lengthBytes = 4
	nullLength  = math.MaxUint32
)

// add appends a cell, which is nil for NULL.
func (r row) add(cell []byte) row {
	if cell == nil {
		return binary.BigEndian.AppendUint32(r, nullLength)
	}
	return append(binary.BigEndian.AppendUint32(r, uint32(len(cell))), cell...)
}

// addValue appends a cell for a value, unless its column cannot hold it.
func (r row) addValue(c *column, v schema.Value) (row, error) {
	if v.IsNull() {
		return r.add(nil), nil
	}
	longer, err := c.encode(append(r, 0, 0, 0, 0), v)
	if err != nil {
		return r, c.explain(v, err)
	}
	binary.BigEndian.PutUint32(longer[len(r):], uint32(len(longer)-len(r)-lengthBytes))
	return longer, nil
}

func rowOf(cells [][]byte) (r row) {
	for _, cell := range cells {
		r = r.add(cell)
	}
	return r
}

// cut returns the first cell and the others.
func (r row) cut() (cell []byte, rest row) {
	length := binary.BigEndian.Uint32(r)
	if length == nullLength {
		return nil, r[lengthBytes:]
	}
	return r[lengthBytes : lengthBytes+length], r[lengthBytes+length:]
}

func (r row) cells() (cells [][]byte) {
	for len(r) > 0 {
		var cell []byte
		cell, r = r.cut()
		cells = append(cells, cell)
	}
	return cells
}

// pick returns a row of some of the cells.
func (r row) pick(places []int) (picked row) {
	cells := r.cells()
	for _, at := range places {
		picked = picked.add(cells[at])
	}
	return picked
}

// appendLine appends the row in the text format of COPY.
func (r row) appendLine(out []byte) []byte {
	for len(r) > 0 {
		var cell []byte
		cell, r = r.cut()
		out = append(appendEscaped(out, cell), '\t')
	}
	out[len(out)-1] = '\n'
	return out
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped(out, cell []byte) []byte {
	if cell == nil {
		return append(out, `\N`...)
	}
	// Four searches for one byte are much faster than one for any of four.
	if bytes.IndexByte(cell, '\\') < 0 && bytes.IndexByte(cell, '\t') < 0 && bytes.IndexByte(cell, '\n') < 0 && bytes.IndexByte(cell, '\r') < 0 {
		return append(out, cell...)
	}
	for _, b := range cell {
		if escape := copyEscapes[b]; escape != 0 {
			out = append(out, '\\', escape)
		} else {
			out = append(out, b)
		}
	}
	return out
}
