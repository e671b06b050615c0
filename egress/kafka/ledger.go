package kafka

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// ledger is what the position's topic says under one identity.
type ledger struct {
	// lanes are by transactional id, and the others by a table's dotted id.
	lanes  map[string]position
	notes  map[string]note
	tables map[string]tablePosition
}

func newLedger() ledger {
	return ledger{lanes: map[string]position{}, notes: map[string]note{}, tables: map[string]tablePosition{}}
}

// take passes over a record that is not the identity's.
func (l ledger) take(owner identity, record *kgo.Record) error {
	key := string(record.Key)
	if table, is := strings.CutPrefix(key, owner.notePrefix()); is {
		return decodeInto(l.notes, table, noteVersion, record.Value)
	}
	if table, is := strings.CutPrefix(key, owner.tablePositionPrefix()); is {
		return decodeInto(l.tables, table, tablePositionVersion, record.Value)
	}
	if owner.hasPositionUnder(key) {
		return decodeInto(l.lanes, key, positionVersion, record.Value)
	}
	if id, is := strings.CutSuffix(key, openingSuffix); is && owner.hasPositionUnder(id) {
		stored := l.lanes[id] // zero for a lane that has committed nothing
		l.lanes[id] = stored
	}
	return nil
}

func decodeInto[T any](records map[string]T, key string, version int, value []byte) error {
	var record T
	err := event.Unmarshal(value, version, &record)
	records[key] = record
	return err
}

// allTables adds those of a run that the first release has begun: the ones with only a note, and the one without a
// name, which stands for all others.
func (l ledger) allTables() (tables []tablePosition) {
	for _, stored := range l.tables {
		tables = append(tables, stored)
	}
	for name, noted := range l.notes {
		_, hasPosition := l.tables[name]
		if id, err := schema.ParseID(name); err == nil && !hasPosition {
			tables = append(tables, tablePosition{Table: id, Run: noted.Run, HasRows: true})
		}
	}
	if _, hasRest := l.tables[""]; hasRest {
		return tables
	}
	for _, lane := range l.lanes {
		if lane.Run != "" && !lane.ListsTables {
			return append(tables, tablePosition{Run: lane.Run, HasRows: true})
		}
	}
	return tables
}

// readLedger is needed only once. A table keeps its lane, so no other writer changes what is said of this one's.
func (t *transactions) readLedger() error {
	t.ledger = newLedger()
	return t.earlier.read(t.producer.ctx, t.properties, kgo.ReadCommitted(), func(record *kgo.Record) error {
		t.session.Working()
		return t.take(t.identity, record)
	})
}
