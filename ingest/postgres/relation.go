package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
)

type tableName struct {
	Schema string `msgpack:"schema"`
	Name   string `msgpack:"name"`
}

func (n tableName) quoted() string { return pgclient.Name(n.Schema, n.Name) }

// relation is a table's definition at the slot's position, with what tells later changes that send no rows. It is
// stored, and is never changed once it has a layout: change a clone.
type relation struct {
	OID         uint32 `msgpack:"oid"`
	tableName   `msgpack:",inline"`
	Partitioned bool `msgpack:"partitioned,omitempty"`
	// Columns are those that the slot sends, in its order. LastNumber is the highest number that any column is known to have had.
	Columns    []column `msgpack:"columns"`
	LastNumber int      `msgpack:"last-number"`
	// Key finds a row by what an update or a delete tells of it. KeyConstraint is the OID of the primary key, if it is that.
	Key           []string `msgpack:"key,omitempty"`
	KeyConstraint uint32   `msgpack:"key-constraint,omitempty"`
	// Leaves hold its rows: the table itself, or its partitions.
	Leaves []leaf `msgpack:"leaves"`

	// Fingerprint is of the catalogue's rows that it was made from. It is empty if the slot has changed it since.
	Fingerprint string `msgpack:"fingerprint,omitempty"`
	// Membership names the catalogue's rows that have it published. It is empty until no change can be missed.
	Membership string `msgpack:"membership,omitempty"`
	// ChangedIn and TruncatedIn are the last transactions to do that since the catalogue was compared.
	ChangedIn   xid `msgpack:"changed-in,omitempty"`
	TruncatedIn xid `msgpack:"truncated-in,omitempty"`
	// Guessed says that the columns' numbers may be wrong.
	Guessed bool `msgpack:"guessed,omitempty"`
	// From is where its changes begin to count. Those before ListedAt may be of an earlier definition.
	From     place `msgpack:"from"`
	ListedAt lsn   `msgpack:"listed-at,omitempty"`
}

type column struct {
	// Number is its attnum, which a rename keeps and no other column of the table ever gets.
	Number   int       `msgpack:"number"`
	Name     string    `msgpack:"name"`
	TypeOID  uint32    `msgpack:"oid"`
	Modifier int32     `msgpack:"modifier"`
	Value    valueType `msgpack:",inline"`
	// Widened says that it has met a value which its type cannot hold, and is read as text since.
	Widened bool `msgpack:"widened,omitempty"`
	// Version is the transaction that has last changed it, or 0 if that is not known.
	Version  xid      `msgpack:"version,omitempty"`
	Spelling spelling `msgpack:"spelling,omitempty"`
	// Unlisted are labels that the slot has sent and Spelling lacks.
	Unlisted []string `msgpack:"unlisted,omitempty"`
	// Default is what the rows had in it when it was added, as schema.Parse reads it.
	Default *string `msgpack:"default,omitempty"`
	// Cast and Operators are a key column's type and the schema of its comparisons, as SQL spells them.
	Cast      string `msgpack:"cast,omitempty"`
	Operators string `msgpack:"operators,omitempty"`
}

type leaf struct {
	OID uint32 `msgpack:"oid"`
	// File changes whenever its rows are rewritten or truncated. It is 0 for a partition that only the slot has told of.
	File     uint32 `msgpack:"file,omitempty"`
	Identity string `msgpack:"identity"`
	// Attached is the transaction that has made it a partition.
	Attached xid `msgpack:"attached,omitempty"`
}

func (r *relation) clone() *relation {
	clone := *r
	clone.Columns = slices.Clone(r.Columns)
	clone.Leaves = slices.Clone(r.Leaves)
	return &clone
}

func (r *relation) named(name string) *column {
	return find(r.Columns, func(c column) bool { return c.Name == name })
}

func (r *relation) numbered(number int) *column {
	return find(r.Columns, func(c column) bool { return c.Number == number })
}

func (r *relation) leaf(oid uint32) *leaf {
	return find(r.Leaves, func(l leaf) bool { return l.OID == oid })
}

// hasFilesOf reports whether no leaf of an earlier definition has been truncated, rewritten or detached.
func (r *relation) hasFilesOf(earlier *relation) bool {
	return !slices.ContainsFunc(earlier.Leaves, func(was leaf) bool {
		now := r.leaf(was.OID)
		return now == nil || was.File != 0 && now.File != was.File
	})
}

// find returns the first item that matches, or nil.
func find[T any](items []T, matches func(T) bool) *T {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return &items[i]
	}
	return nil
}

// logsWholeRows goes by the partitions, whatever their root says.
func (r *relation) logsWholeRows() bool {
	return !slices.ContainsFunc(r.Leaves, func(l leaf) bool { return l.Identity != identityFull })
}

// source is how a query reads just the table's own rows, and not those of tables that inherit from it.
func (r *relation) source() string {
	if r.Partitioned {
		return r.quoted()
	}
	return "ONLY " + r.quoted()
}

// layout is a relation as the sink has it. Its columns are the relation's.
type layout struct {
	*relation
	table *schema.Table
	// key has the places of the key's columns, and enums those of the columns whose values are labels.
	key, enums []int
	// sinkKey finds a row in the sink.
	sinkKey []string
	// These are made when they are first needed. labels has those of each column of enums.
	labels map[int]map[string]bool
	needs  *tablecopy.ImageNeeds
	stored []byte
}

// newLayout leaves all but the key's columns optional. The slot does not tell when a NOT NULL is dropped.
func newLayout(id schema.ID, r *relation) *layout {
	l := &layout{relation: r, table: &schema.Table{ID: id, PrimaryKey: r.Key}}
	for i, c := range r.Columns {
		next := schema.Column{Name: c.Name, Type: c.Value.Type, Default: c.Default}
		if c.Widened {
			next.Type = schema.String
		}
		next.Type.NotNull = slices.Contains(r.Key, c.Name)
		l.table.Columns = append(l.table.Columns, next)
		if c.Value.Codec == enumCodec || c.Value.Codec == arrayCodec && c.Value.Element.Codec == enumCodec {
			l.enums = append(l.enums, i)
		}
	}
	for _, name := range r.Key {
		l.key = append(l.key, l.table.Index(name))
	}
	return l
}

// narrowError is a value that a column must be widened for.
type narrowError struct {
	column int
	name   string
}

func (e *narrowError) Error() string {
	return fmt.Sprintf("column %s has a value that its type in the pipeline cannot hold", schema.Quote(e.name))
}

// decode gives the value of the i-th column, and counts the infinite dates that become NULL. It does not change the layout.
func (l *layout) decode(i int, text []byte, infinities *int64) (schema.Value, error) {
	c := &l.Columns[i]
	if c.Widened {
		return c.Value.decodeWidened(text), nil
	}
	value, err := c.Value.decode(text)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, errInfinite) && !l.table.IsKey(c.Name) && !slices.Contains(l.sinkKey, c.Name):
		*infinities++
		return schema.Null, nil
	default:
		return schema.Null, &narrowError{column: i, name: c.Name}
	}
}

// originsIn gives for each column its name in an earlier definition of a table under the same id, or "".
func (r *relation) originsIn(earlier *relation) []string {
	origins := make([]string, len(r.Columns))
	for i := 0; i < len(origins) && earlier != nil; i++ {
		if was := earlier.counterpartOf(r, &r.Columns[i]); was != nil {
			origins[i] = was.Name
		}
	}
	return origins
}

// counterpartOf returns what a column of a later definition has been, or nil.
func (r *relation) counterpartOf(later *relation, c *column) *column {
	if r.OID != later.OID || r.Guessed || later.Guessed {
		return r.named(c.Name)
	}
	return r.numbered(c.Number)
}

// keepWidenings takes those of an earlier definition, for the columns whose type is still the same.
func (r *relation) keepWidenings(earlier *relation) {
	for i := 0; i < len(r.Columns) && earlier != nil; i++ {
		c := &r.Columns[i]
		if was := earlier.counterpartOf(r, c); was != nil && was.Value.Type.Equal(c.Value.Type) {
			c.Widened = c.Widened || was.Widened
		}
	}
}
