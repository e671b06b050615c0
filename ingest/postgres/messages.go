package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
)

// The kinds of message that pgoutput sends under its first protocol, and the server's own keepalive.
const (
	beginMessage     = 'B'
	commitMessage    = 'C'
	relationMessage  = 'R'
	insertMessage    = 'I'
	updateMessage    = 'U'
	deleteMessage    = 'D'
	truncateMessage  = 'T'
	logicalMessage   = 'M'
	keepaliveMessage = 'k'
)

// The kinds of field.
const (
	nullField = 'n'
	// unchangedField stands for a value that is stored out of line, and that an update has left alone.
	unchangedField = 'u'
	textField      = 't'
)

// The replica identities.
const (
	identityDefault = "d"
	identityFull    = "f"
	identityIndex   = "i"
)

// message is one from the slot. Its fields and content share the memory that it was read from.
type message struct {
	kind byte
	// lsn is the commit's in a begin, the commit's end in a commit, and how far the WAL has been read in a keepalive.
	lsn lsn
	// time is the commit's, in milliseconds since 1970.
	time int64
	xid  xid

	oid uint32
	// old is empty unless the change has an old row, and new for a delete. Without FULL, the old row has NULL outside the key.
	old, new  []field
	truncated []uint32
	announced *announcement

	prefix  string
	content []byte
}

type field struct {
	kind byte
	text []byte
}

// announcement describes a table before its first row, and again whenever the table may have changed.
type announcement struct {
	tableName
	identity string
	columns  []announcedColumn
	// fitted is the layout that it was last found to agree with.
	fitted *layout
}

type announcedColumn struct {
	name     string
	typeOID  uint32
	modifier int32
	// identifies says that it is part of the replica identity.
	identifies bool
}

func (m *message) isChange() bool {
	return m.kind == insertMessage || m.kind == updateMessage || m.kind == deleteMessage || m.kind == truncateMessage
}

var errMalformed = errors.New("the server has sent a message that cannot be read")

// postgresEpoch is the start of 2000, in milliseconds since 1970.
const postgresEpoch = 946_684_800_000

// parse takes the content of one CopyData. It leaves a message of a kind that is of no use with only its kind.
func (m *message) parse(data []byte) error {
	const walData, headerSize = 'w', 24
	in := wire{rest: data}
	m.kind = in.byte()
	if m.kind == keepaliveMessage {
		m.lsn = lsn(in.uint64())
		return in.err
	}
	if m.kind != walData {
		return errMalformed
	}
	in.take(headerSize)
	m.kind = in.byte()
	switch m.kind {
	case beginMessage:
		m.lsn = lsn(in.uint64())
		m.time = int64(in.uint64())/1000 + postgresEpoch
		m.xid = xid(in.uint32())
	case commitMessage:
		in.take(1 + 8)
		m.lsn = lsn(in.uint64())
	case relationMessage:
		m.oid = in.uint32()
		m.announced = in.announcement()
	case insertMessage, updateMessage, deleteMessage:
		m.parseRow(&in)
	case truncateMessage:
		count := in.uint32()
		in.take(1)
		m.truncated = m.truncated[:0]
		for ; count > 0 && in.err == nil; count-- {
			m.truncated = append(m.truncated, in.uint32())
		}
	case logicalMessage:
		in.take(1 + 8)
		m.prefix = in.text()
		m.content = in.take(int(in.uint32()))
	}
	return in.err
}

func (m *message) parseRow(in *wire) {
	const newTuple = 'N'
	m.oid = in.uint32()
	m.old = m.old[:0]
	m.new = m.new[:0]
	if in.byte() != newTuple {
		m.old = in.tuple(m.old)
		if m.kind == deleteMessage {
			return
		}
		in.take(1)
	}
	m.new = in.tuple(m.new)
}

// wire reads a message's parts. After an error, it gives zeros.
type wire struct {
	rest []byte
	err  error
}

var zeros [8]byte

func (w *wire) take(size int) []byte {
	if size < 0 || size > len(w.rest) {
		w.rest = nil
		w.err = errMalformed
		return zeros[:]
	}
	taken := w.rest[:size:size]
	w.rest = w.rest[size:]
	return taken
}

func (w *wire) byte() byte     { return w.take(1)[0] }
func (w *wire) uint16() uint16 { return binary.BigEndian.Uint16(w.take(2)) }
func (w *wire) uint32() uint32 { return binary.BigEndian.Uint32(w.take(4)) }
func (w *wire) uint64() uint64 { return binary.BigEndian.Uint64(w.take(8)) }

func (w *wire) text() string {
	text := string(w.take(bytes.IndexByte(w.rest, 0)))
	w.take(1)
	return text
}

func (w *wire) tuple(fields []field) []field {
	for count := w.uint16(); count > 0 && w.err == nil; count-- {
		next := field{kind: w.byte()}
		switch next.kind {
		case textField:
			next.text = w.take(int(w.uint32()))
		case nullField, unchangedField:
		default:
			w.err = errMalformed
		}
		fields = append(fields, next)
	}
	return fields
}

func (w *wire) announcement() *announcement {
	a := &announcement{tableName: tableName{Schema: w.text(), Name: w.text()}, identity: string(rune(w.byte()))}
	for count := w.uint16(); count > 0 && w.err == nil; count-- {
		a.columns = append(a.columns, announcedColumn{identifies: w.byte()&1 != 0, name: w.text(), typeOID: w.uint32(), modifier: int32(w.uint32())})
	}
	return a
}

// identifying returns the names of the replica identity's columns.
func (a *announcement) identifying() (names []string) {
	for _, column := range a.columns {
		if column.identifies {
			names = append(names, column.name)
		}
	}
	return names
}

// identifiesBy reports whether the old rows that follow have all of a key.
func (a *announcement) identifiesBy(key []string) bool {
	identifying := a.identifying()
	switch {
	case len(key) == 0:
		return true
	case a.identity == identityDefault && len(identifying) != len(key):
		return false
	default:
		return !slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(identifying, name) })
	}
}

// givesKeyTo reports whether the rows of a table that had no key are now told by some of their columns.
func (a *announcement) givesKeyTo(old *relation) bool {
	return len(old.Key) == 0 && a.identity != identityFull && len(a.identifying()) > 0
}
