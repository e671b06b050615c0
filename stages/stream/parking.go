package stream

import (
	"context"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
)

// MostParkings is how many tables a stage or a lane sets aside. A fault that more tables have is not theirs.
const MostParkings = 256

// ParkingKind is the sort of fault that has parked a table. Its text is stored.
type ParkingKind string

// The kinds.
const (
	// SourceFault is a change that the source cannot read exactly.
	SourceFault ParkingKind = "source"
	// RowFault is a row that a rule fails on, or that does not fit its sink table.
	RowFault ParkingKind = "row"
	// RuleFault is a rule or a merge that does not fit the table, or a change of it.
	RuleFault ParkingKind = "rule"
	// SinkFault is an event that the sink refuses, and CreationFault the same for the table's creation.
	SinkFault     ParkingKind = "sink"
	CreationFault ParkingKind = "creation"
	// LostTable is a sink table that is gone or can no longer be told from its copy. It is made again unasked.
	LostTable ParkingKind = "lost"
	// AlteredTable is a sink table that someone has rolled back or replaced.
	AlteredTable ParkingKind = "altered"
)

// Parking is a table that a stage has set aside. It lies in that stage's checkpoint: schema-evolve's for source
// tables, and a lane's cursor for a sink table.
type Parking struct {
	// ID names the events that it keeps in PARKED.
	ID   string      `msgpack:"id"`
	Kind ParkingKind `msgpack:"kind"`
	// Sources are the parked source table and the names that it has been renamed to. Sink is the parked sink table.
	Sources []schema.ID `msgpack:"sources,omitempty"`
	Sink    schema.ID   `msgpack:"sink,omitempty"`
	// Batch and Step are those of the first event that is kept.
	Batch uint64 `msgpack:"batch"`
	Step  int    `msgpack:"step,omitempty"`
	// Edits is the Rulebook's at the time, and At the time in milliseconds since 1970.
	Edits int   `msgpack:"edits,omitempty"`
	At    int64 `msgpack:"at"`
	// Error may quote values from the source. Summary quotes none.
	Error   string `msgpack:"error"`
	Summary string `msgpack:"summary"`
	// Remedy is the source's, for a SourceFault.
	Remedy string `msgpack:"remedy,omitempty"`
	// InRule says that the pipeline file is wrong, and not the data.
	InRule bool `msgpack:"in-rule,omitempty"`
}

// NewParking returns one that begins with a batch.
func (r *Run) NewParking(kind ParkingKind, batch uint64, summary string, cause error) Parking {
	const longest = 4 << 10
	text := cause.Error()
	return Parking{
		ID: randomID(), Kind: kind, Batch: batch, Edits: r.Rulebook.Edits, At: time.Now().UnixMilli(),
		Error: text[:min(len(text), longest)], Summary: summary,
	}
}

// IsOfSink reports whether a lane has parked a sink table.
func (p *Parking) IsOfSink() bool { return p.Sink.Name != "" }

// Name is that of the table which is parked.
func (p *Parking) Name() string {
	if p.IsOfSink() {
		return p.Sink.String()
	}
	return p.Sources[0].String()
}

// Holds reports whether the parking keeps a source table's events from one of its sink tables.
func (p *Parking) Holds(source, sink schema.ID) bool {
	if p.IsOfSink() {
		return p.Sink == sink
	}
	return slices.Contains(p.Sources, source)
}

// NeedsNewTable reports whether a resync makes the sink table again, in the place of the events that are kept.
func (p *Parking) NeedsNewTable() bool {
	return p.Kind == LostTable || p.Kind == AlteredTable || p.Kind == CreationFault
}

// ParkingRecord is what capture has decided about the parked tables.
type ParkingRecord struct {
	// Retry asks for a release, and is cleared when one has ended.
	Retry uint64 `msgpack:"retry,omitempty"`
	// Standing has the parkings that capture has seen and does not release as things are, by their ids.
	Standing map[string]Standing `msgpack:"standing,omitempty"`
	// Repairs are the sink tables that were made again unasked in the last day.
	Repairs []Repair `msgpack:"repairs,omitempty"`
}

// Standing is the state of a parking that lasts.
type Standing struct {
	// RowsDropped says that some of its rows are no longer kept, so only a copy can end it.
	RowsDropped bool `msgpack:"rows-dropped,omitempty"`
	// CountsOnCopy says that they were dropped since a copy would make up for them.
	CountsOnCopy bool `msgpack:"counts-on-copy,omitempty"`
	// LeftOut says that the pipeline file no longer selects its table, or routes nothing to it.
	LeftOut bool `msgpack:"left-out,omitempty"`
	// Restorable says that a copy would make up for its rows, as of when the table was last selected.
	Restorable bool `msgpack:"restorable,omitempty"`
}

// NeedsPrune reports whether a source has come to keep rows since some were dropped, as by a truncate that is withheld.
// Its sink table would keep those from before the parking, which are not the ones that the source has lost.
func (s Standing) NeedsPrune(source ingest.TableReport) bool {
	return s.CountsOnCopy && source.KeepsRows
}

// Repair is a time, in milliseconds since 1970, at which a sink table was made again unasked.
type Repair struct {
	Table schema.ID `msgpack:"table"`
	At    int64     `msgpack:"at"`
}

func (r *Run) parkingKey() Key[ParkingRecord] { return KeyOf[ParkingRecord]("parking." + r.ID) }

// ParkingRecord returns the record, which is zero until a table has been parked.
func (r *Run) ParkingRecord(ctx context.Context) (ParkingRecord, error) {
	record, _, err := r.parkingKey().Load(ctx, r.store)
	return record, err
}

// EditParkingRecord saves what change makes of the record, if it reports a change. It may be called more than once.
func (r *Run) EditParkingRecord(ctx context.Context, change func(*ParkingRecord) bool) error {
	_, err := r.parkingKey().Edit(ctx, r.store, func(record *ParkingRecord) (bool, error) { return change(record), nil })
	return err
}
