package postgres

import (
	"fmt"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// checkpointVersion is also that of the definitions which are stored with the sink's tables.
const checkpointVersion = 1

// cursor is the part of the checkpoint that moves all the time.
type cursor struct {
	place    `msgpack:",inline"`
	Timeline uint32 `msgpack:"timeline"`
	// LookedUp is how far values may be ahead of the place.
	LookedUp lsn `msgpack:"looked-up,omitempty"`
	// Lineage is the same for a run and those that take it over.
	Lineage string `msgpack:"lineage"`
	// Unsettled says that a table has missed changes, and that the sink has yet to hear of its copy.
	Unsettled bool `msgpack:"unsettled,omitempty"`
	// Copies is nil while the slot is only followed, and NextCopy is then all that there is of it.
	Copies   *tablecopy.Cursor `msgpack:"copies,omitempty"`
	NextCopy int               `msgpack:"next-copy"`
}

// memory is the part of the checkpoint that is large and seldom changes.
type memory struct {
	Server string `msgpack:"server"`
	// Slot is empty if the pipeline has only copied.
	Slot           string `msgpack:"slot"`
	MadeSlot       bool   `msgpack:"made-slot,omitempty"`
	Publication    string `msgpack:"publication"`
	PublicationOID uint32 `msgpack:"publication-oid"`
	// Known has by OID the names of the tables that the selector takes or has taken, followed or not.
	Known map[uint32]schema.ID `msgpack:"known"`
	// Covered has by number the stops of a take-over that the slot covers, each with the position from which it is read for it.
	Covered map[int]lsn `msgpack:"covered,omitempty"`
}

type storedMemory struct {
	memory  `msgpack:",inline"`
	Tracked *tablecopy.State `msgpack:"tracked"`
	// Definitions are those of the tracked tables that have a Schema, each as a storedDefinition.
	Definitions [][]byte `msgpack:"definitions"`
}

type storedDefinition struct {
	ID       schema.ID `msgpack:"id"`
	Relation *relation `msgpack:"relation"`
}

func decodeCursor(encoded []byte) (at cursor, err error) {
	if err := event.Unmarshal(encoded, checkpointVersion, &at); err != nil {
		return at, fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	return at, nil
}

func decodeDefinition(encoded []byte) (stored storedDefinition, err error) {
	if err := event.Unmarshal(encoded, checkpointVersion, &stored); err != nil {
		return stored, fmt.Errorf("cannot read a table's stored definition: %w", err)
	}
	return stored, nil
}

func decodeMemory(encoded []byte) (stored storedMemory, err error) {
	if err := event.Unmarshal(encoded, checkpointVersion, &stored); err != nil {
		return stored, fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	return stored, nil
}

// Commit implements tablecopy.Driver.
func (r *reader) Commit() error { return r.commitAt(time.Time{}) }

// commitAt takes the time at which the WAL reached the cursor, if that is known.
func (r *reader) commitAt(reached time.Time) (err error) {
	if err := r.flushRows(); err != nil {
		return err
	}
	if err := r.tracker.Settle(); err != nil {
		return err
	}
	checkpoint := ingest.Checkpoint{Position: r.Position(), Time: reached, Server: r.memory.Server, Complete: r.complete}
	tracked, changed := r.tracker.ChangedState()
	if changed || r.remember {
		if checkpoint.State, err = r.encodeMemory(tracked); err != nil {
			return err
		}
		r.remember = false
		r.indexTables()
	}
	checkpoint.Memories = r.memories
	r.tracker.Describe(&checkpoint)
	if checkpoint.Cursor, err = r.encodeCursor(&checkpoint); err != nil {
		return err
	}
	r.isNamed = false
	r.isCut = false
	return r.out.Commit(checkpoint)
}

func (r *reader) encodeCursor(described *ingest.Checkpoint) ([]byte, error) {
	copies := r.tracker.Cursor()
	r.cursor.NextCopy = copies.Next
	r.cursor.Copies = nil
	if !copies.IsIdle() {
		r.cursor.Copies = new(copies)
	}
	if r.cursor.LookedUp <= r.cursor.At {
		r.cursor.LookedUp = 0
	}
	r.cursor.Unsettled = r.takeOver.IsRetracing() || slices.ContainsFunc(described.Copying, func(t ingest.CopyingTable) bool { return !t.Copy.Begun })
	return event.Marshal(checkpointVersion, &r.cursor)
}

// encodeMemory also gives each followed table's definition to r.memories, for a take-over.
func (r *reader) encodeMemory(tracked *tablecopy.State) (_ []byte, err error) {
	stored := storedMemory{memory: r.memory, Tracked: tracked}
	r.memories = map[schema.ID][]byte{}
	for _, t := range tracked.Tables {
		l := r.layouts[t.Schema]
		if l == nil {
			continue
		}
		if l.stored == nil {
			if l.stored, err = event.Marshal(checkpointVersion, &storedDefinition{ID: t.ID, Relation: l.relation}); err != nil {
				return nil, err
			}
		}
		stored.Definitions = append(stored.Definitions, l.stored)
		if t.IsFollowed() {
			r.memories[t.ID] = l.stored
		}
	}
	return event.Marshal(checkpointVersion, &stored)
}

// restore takes a checkpoint. It does not connect.
func (r *reader) restore(from ingest.Checkpoint) (err error) {
	if r.cursor, err = decodeCursor(from.Cursor); err != nil {
		return err
	}
	stored, err := decodeMemory(from.State)
	if err != nil {
		return err
	}
	r.memory = stored.memory
	r.memories = map[schema.ID][]byte{}
	schemas := map[schema.ID]*schema.Table{}
	for _, encoded := range stored.Definitions {
		definition, err := decodeDefinition(encoded)
		if err != nil {
			return err
		}
		l := newLayout(definition.ID, definition.Relation)
		l.stored = encoded
		r.layouts[l.table] = l
		schemas[definition.ID] = l.table
	}
	copies := tablecopy.Cursor{Next: r.cursor.NextCopy}
	if r.cursor.Copies != nil {
		copies = *r.cursor.Copies
	}
	r.tracker.Restore(copies, *stored.Tracked, schemas)
	r.indexTables()
	for _, t := range r.followed {
		r.memories[t.ID] = r.layouts[t.Schema].stored
	}
	return nil
}
