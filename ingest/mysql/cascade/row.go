package cascade

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"
)

// Value is what a column holds. The zero Value is NULL.
type Value struct {
	// Data is equal for identical values only. It is not nil unless the value is NULL or absent.
	Data []byte
	// Weight, if not nil, is equal for the texts that a collation takes for equal.
	Weight []byte
	// Absent says that the binlog has left the value out. In an image after, it is then unchanged, unless Changed.
	Absent, Changed bool
}

// Row has the values that the index keeps of a row.
type Row []Value

func (v Value) isNull() bool { return v.Data == nil && !v.Absent }

// replaces reports whether a value of an image after may differ from the one before.
func (v Value) replaces(old Value) bool {
	return !v.Absent && (old.Absent || v.isNull() != old.isNull() || !bytes.Equal(v.Data, old.Data))
}

func (r Row) hasNull(columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool { return r[i].isNull() })
}

func (r Row) lacks(columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool { return r[i].Absent })
}

// IsWhole reports whether no value is absent.
func (r Row) IsWhole() bool {
	return !slices.ContainsFunc(r, func(v Value) bool { return v.Absent })
}

// fillFrom takes the absent values from another image of the row.
func (r Row) fillFrom(other Row) {
	for i := range r {
		if r[i].Absent && !r[i].Changed {
			r[i] = other[i]
		}
	}
}

// A value is stored as one of these marks, and then its data and its weight, each after its length.
const (
	nullMark byte = iota
	absentMark
	plainMark
	weighedMark
	changedMark
)

var errMalformed = errors.New("a row is malformed")

func appendField(out, field []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(field))), field...)
}

// AppendRow appends the count of values and then each. A nil row has none.
func AppendRow(out []byte, row Row) []byte {
	out = binary.AppendUvarint(out, uint64(len(row)))
	for i := range row {
		switch v := &row[i]; {
		case v.Changed:
			out = append(out, changedMark)
		case v.Absent:
			out = append(out, absentMark)
		case v.Data == nil:
			out = append(out, nullMark)
		case v.Weight == nil:
			out = appendField(append(out, plainMark), v.Data)
		default:
			out = appendField(appendField(append(out, weighedMark), v.Data), v.Weight)
		}
	}
	return out
}

func cutField(data []byte) (field, rest []byte, err error) {
	length, size := binary.Uvarint(data)
	if size <= 0 || length > uint64(len(data)-size) {
		return nil, nil, errMalformed
	}
	end := size + int(length)
	return data[size:end:end], data[end:], nil
}

// CutRow reads what AppendRow has written. The row shares the memory of data.
func CutRow(data []byte) (row Row, rest []byte, err error) {
	count, size := binary.Uvarint(data)
	if size <= 0 || count > uint64(len(data)) {
		return nil, nil, errMalformed
	}
	rest = data[size:]
	if count > 0 {
		row = make(Row, count)
	}
	for i := 0; i < len(row) && err == nil; i++ {
		if len(rest) == 0 {
			return nil, nil, errMalformed
		}
		mark := rest[0]
		rest = rest[1:]
		row[i].Absent = mark == absentMark || mark == changedMark
		row[i].Changed = mark == changedMark
		if mark == plainMark || mark == weighedMark {
			row[i].Data, rest, err = cutField(rest)
		}
		if mark == weighedMark && err == nil {
			row[i].Weight, rest, err = cutField(rest)
		}
	}
	return row, rest, err
}

// An index has two kinds of entry, in a family each for its rows and for each foreign key:
//
//	index number, 0, identity                    the row
//	index number, 1 + key, its values, identity  nothing; there is none for a key with a NULL
//
// The identity of a row without a primary key is a hash of its values, and then random bytes that tell equal rows apart.

const familySize = 5

func appendFamily(out []byte, index uint32, family int) []byte {
	return append(binary.BigEndian.AppendUint32(out, index), byte(family))
}

// appendIdentity leaves out the random bytes.
func (t *Table) appendIdentity(out []byte, row Row) []byte {
	if len(t.Identity) == 0 {
		hash := xxh3.Hash128(AppendRow(nil, row)).Bytes()
		return append(out, hash[:]...)
	}
	for _, i := range t.Identity {
		out = appendField(out, row[i].Data)
	}
	return out
}

func (t *Table) appendNewIdentity(out []byte, row Row) []byte {
	out = t.appendIdentity(out, row)
	if len(t.Identity) == 0 {
		return binary.BigEndian.AppendUint64(out, rand.Uint64())
	}
	return out
}

func (t *Table) isIdentified(row Row) bool {
	return !row.lacks(t.Identity) && (len(t.Identity) > 0 || row.IsWhole())
}

func (t *Table) rowEntry(identity []byte) []byte {
	return append(appendFamily(make([]byte, 0, familySize+len(identity)), t.Index, 0), identity...)
}

// appendMatch appends the start of the entries of all children that have these values of the row as their key.
func (k *Key) appendMatch(out []byte, row Row, columns []int) []byte {
	out = appendFamily(out, k.Child.Index, 1+slices.Index(k.Child.parents, k))
	for _, i := range columns {
		if row[i].Weight != nil {
			out = appendField(out, row[i].Weight)
		} else {
			out = appendField(out, row[i].Data)
		}
	}
	return out
}

// entryOf returns a child's entry, or nil if it has none or there is no child.
func (k *Key) entryOf(child Row, identity []byte) []byte {
	if child == nil || child.hasNull(k.Columns) {
		return nil
	}
	return append(k.appendMatch(make([]byte, 0, 32), child, k.Columns), identity...)
}
