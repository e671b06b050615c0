package ingest

import (
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Relation says where a transaction lies from a place.
type Relation uint8

const (
	// After is a transaction of which nothing lies before the place.
	After Relation = iota
	// At is the first of those, unless the place lies within it.
	At
	// Before is one that lies wholly before the place.
	Before
)

// Stop is a place that an earlier run has left tables at.
type Stop struct {
	// Number is the same in every Read.
	Number int
	// Place is nil if a release has stored only Text, the position as people read it.
	Place *event.LogPlace
	Text  string
	// Table is one of them, for messages. It may have no name.
	Table schema.ID

	// locate is nil for a stop that the source's log no longer covers.
	locate func(transaction string) Relation
}

// Relation tells where the transaction of a name lies, which is the one at hand. Without a name, it is the next.
func (s *Stop) Relation(transaction string) Relation {
	if s == nil || s.locate == nil {
		return After
	}
	return s.locate(transaction)
}

// IsAhead reports whether some of what the source puts out next lies before the stop.
func (s *Stop) IsAhead() bool {
	relation := s.Relation("")
	return relation == Before || relation == At && s.Place != nil && len(s.Place.Passed) > 0
}

// TakenTable is a sink table that an earlier run has written.
type TakenTable struct {
	event.TakenTable
	// Stop is nil if the table does not tell.
	Stop *Stop
	// Inexact says that the table is not as the events up to its stop would leave it.
	Inexact bool
}

// IsCovered reports whether the source reads the table's log from its stop on, or from earlier. It is for the first Read.
func (t *TakenTable) IsCovered() bool { return t.Stop != nil && t.Stop.locate != nil }

// Memories returns what the earlier run's source knew of the table's sources at its stop.
func (t *TakenTable) Memories() []event.Memory {
	if t.Position == nil {
		return nil
	}
	return t.Position.Memories
}

// TakeOver is what a run has found in the sink. A source that is given one starts at the earliest stop, whatever its
// options say, and tells where each transaction lies. Capture then keeps from each table the events that it has.
type TakeOver struct {
	Tables map[schema.ID]*TakenTable
	// Stops are distinct. They are empty once an earlier Read has passed them all. Retrace puts them in order.
	Stops []*Stop
	// Withheld are the tables that the earlier run did not follow in the end.
	Withheld []event.Withheld
	// Sinks returns the tables that a source table is routed to.
	Sinks func(source schema.ID) []schema.ID
}

// NewTakeOver counts a table as inexact if it was written under other rules than the given ones, unless those are empty.
// An edit of the rules may have needed a copy that it has not had.
func NewTakeOver(tables []event.TakenTable, sinks func(schema.ID) []schema.ID, rules string) *TakeOver {
	t := &TakeOver{Tables: map[schema.ID]*TakenTable{}, Sinks: sinks}
	if latest := event.LatestPlace(tables); latest != nil {
		t.Withheld = latest.Withheld
	}
	known := map[string]*Stop{}
	stopAt := func(next Stop) *Stop {
		key := next.Text
		if place := next.Place; place != nil {
			key = fmt.Sprintf("%q %x %v", place.Server, place.Cursor, place.Passed)
		}
		if known[key] == nil {
			next.Number = len(t.Stops)
			known[key] = &next
			t.Stops = append(t.Stops, &next)
		}
		return known[key]
	}
	for _, table := range tables {
		taken, position := &TakenTable{TakenTable: table}, table.Position
		t.Tables[table.Table] = taken
		switch {
		case position == nil:
			taken.Stop = stopAt(Stop{Text: table.Text, Table: table.Table})
		case position.Place == nil:
			taken.Inexact = true
		default:
			taken.Stop = stopAt(Stop{Place: position.Place, Text: table.Text, Table: table.Table})
			taken.Inexact = position.Inexact || rules != "" && position.Place.Rules != rules
		}
		if position != nil && position.Floor != nil {
			stopAt(Stop{Place: position.Floor})
		}
	}
	return t
}

// IsRetracing reports whether the source must call Retrace before it puts anything out. It takes a nil TakeOver.
func (t *TakeOver) IsRetracing() bool { return t != nil && len(t.Stops) > 0 }

// SinksOf returns the sink tables of a source table, with nil for each that was not taken over.
func (t *TakeOver) SinksOf(source schema.ID) (taken []*TakenTable) {
	for _, sink := range t.Sinks(source) {
		if rest := t.Tables[schema.ID{}]; rest != nil && t.Tables[sink] == nil {
			t.Tables[sink] = new(*rest)
			t.Tables[sink].Table = sink
		}
		taken = append(taken, t.Tables[sink])
	}
	return taken
}

// Repeats reports whether every sink table of a source table has all of the transaction at hand.
func (t *TakeOver) Repeats(source schema.ID, transaction string) bool {
	return t.IsRetracing() && !slices.ContainsFunc(t.SinksOf(source), func(sink *TakenTable) bool {
		return sink == nil || sink.Stop.Relation(transaction) != Before
	})
}

// Retracer is a source's own understanding of stops, whose places it holds as P.
type Retracer[P any] struct {
	// Parse reports false for a stop that the source's log no longer covers. It refuses one of another source.
	Parse func(*Stop) (place P, isCovered bool, err error)
	// Compare puts places in the order of the log.
	Compare func(a, b P) int
	// Locate is Stop.Relation. It is called only from within the source's calls to its output. Between transactions,
	// it goes by the checkpoint that is being committed.
	Locate func(place P, transaction string) Relation
}

// Retrace returns the places of the stops that are covered, earliest first.
func (r Retracer[P]) Retrace(t *TakeOver) ([]P, error) {
	placeOf := map[*Stop]P{}
	var covered []*Stop
	for _, stop := range t.Stops {
		place, isCovered, err := r.Parse(stop)
		if err != nil && stop.Table.Name != "" {
			err = fmt.Errorf("cannot take over table %s: %w", stop.Table, err)
		}
		if err != nil {
			return nil, err
		}
		if isCovered {
			placeOf[stop] = place
			stop.locate = func(transaction string) Relation { return r.Locate(place, transaction) }
			covered = append(covered, stop)
		}
	}
	slices.SortStableFunc(covered, func(a, b *Stop) int { return r.Compare(placeOf[a], placeOf[b]) })
	t.Stops = covered
	places := make([]P, len(covered))
	for i, stop := range covered {
		places[i] = placeOf[stop]
	}
	return places, nil
}
