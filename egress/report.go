package egress

import (
	"slices"

	"github.com/jetcdc/jetcdc/schema"
)

// TableReport is what only the sink knows of a table, since the table may be older than the run.
type TableReport struct {
	Table schema.ID `msgpack:"table"`
	// Labelled says that the table has a source column. Unlabelled says that it was asked for one, and has kept its key.
	Labelled   bool `msgpack:"labelled,omitempty"`
	Unlabelled bool `msgpack:"unlabelled,omitempty"`
	// Kept has an entry for each source whose lost rows the table keeps.
	Kept []Kept `msgpack:"kept,omitempty"`
	// Skipped is the stage's own, and stays whatever a Writer reports.
	Skipped []Skipped `msgpack:"skipped,omitempty"`
}

// Skipped counts the changes of one source that were passed over for an absent or a dirty value, since the source was last copied.
type Skipped struct {
	Source  schema.ID `msgpack:"source"`
	Changes int64     `msgpack:"changes"`
	// Batch is the last that is counted.
	Batch uint64 `msgpack:"batch"`
}

// Kept says why a table holds rows that a source does not have.
type Kept struct {
	// Source is a dotted id, or empty if the rows may be any source's.
	Source string      `msgpack:"source,omitempty" json:"source,omitempty"`
	Loss   schema.Loss `msgpack:"loss" json:"loss"`
	// At is when the rows were lost, in milliseconds since 1970, or 0 if that is not known.
	At int64 `msgpack:"at,omitempty" json:"at,omitempty"`
}

// IsPlain reports whether there is nothing to say of the table.
func (s TableReport) IsPlain() bool {
	return !s.Labelled && !s.Unlabelled && len(s.Kept) == 0 && len(s.Skipped) == 0
}

// Equal reports whether two reports say the same of a table.
func (s TableReport) Equal(other TableReport) bool {
	return s.Labelled == other.Labelled && s.Unlabelled == other.Unlabelled && slices.Equal(s.Kept, other.Kept) && slices.Equal(s.Skipped, other.Skipped)
}
