package ingest

import "github.com/jetcdc/jetcdc/schema"

// Phase is what a source is doing with a table.
type Phase string

// The phases.
const (
	Following Phase = "following"
	Copying   Phase = "copying"
	Queued    Phase = "queued"
	// NotFollowed is a table that the selector matches, but that appeared after the pipeline's start.
	NotFollowed Phase = "not followed"
)

// Report is the state of a source's tables.
type Report struct {
	Tables []TableReport `msgpack:"tables"`
	// Resynced is the number of the last Resync that the source has taken.
	Resynced int `msgpack:"resynced,omitempty"`
	// Retention is how many seconds the source keeps its log for, or 0 if no end is known.
	Retention int64 `msgpack:"retention,omitempty"`
}

// TableReport is the state of one table.
type TableReport struct {
	Table schema.ID `msgpack:"table"`
	Phase Phase     `msgpack:"phase"`
	// Sinks are filled in by capture.
	Sinks []schema.ID `msgpack:"sinks,omitempty"`
	// Cause is why the table is copied. Copied counts rows, and Total is an estimate.
	Cause  string `msgpack:"cause,omitempty"`
	Copied int64  `msgpack:"copied,omitempty"`
	Total  int64  `msgpack:"total,omitempty"`
	// ZeroDates counts the dates that became NULL. A source counts from the start of Read.
	ZeroDates int64    `msgpack:"zero-dates,omitempty"`
	Warnings  []string `msgpack:"warnings,omitempty"`
	// NoResync and NoPrune say why the table cannot be copied again, without or with a prune.
	NoResync string `msgpack:"no-resync,omitempty"`
	NoPrune  string `msgpack:"no-prune,omitempty"`
	// KeepsHistory says that its sink table is known to hold rows that only a prune removes.
	KeepsHistory bool `msgpack:"keeps-history,omitempty"`
}

// Resync is a request to copy tables again.
type Resync struct {
	Number   int    `msgpack:"number"`
	Selector string `msgpack:"selector"`
	// Prune gives up the rows that the sink keeps and the source has lost.
	Prune bool `msgpack:"prune,omitempty"`
	// MustSweep says that the rows which the sink has would be wrong beside the copy's, so keeping them is a stop.
	MustSweep bool `msgpack:"must-sweep,omitempty"`
}
