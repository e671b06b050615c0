package mysql

import (
	"context"
	"reflect"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
)

// Tracked is a followed table as a checkpoint has it.
type Tracked struct {
	// Schema is nil while the server is yet to be asked for it.
	Schema *schema.Table
	// Copying says that what has been put out is not the table as of the checkpoint's position, but ahead or short of it.
	Copying bool
	// Unswept says that the sink has outlived rows which DDL took from the table.
	Unswept bool

	table      *table
	serverUUID string
}

// Tracked returns the tables that are followed at a checkpoint. It does not connect.
func (s *Source) Tracked(at ingest.Checkpoint) (map[schema.ID]*Tracked, error) {
	r, tracked := &reader{Source: s}, map[schema.ID]*Tracked{}
	if err := r.decodeCheckpoint(at); err != nil {
		return nil, err
	}
	for _, t := range r.memory.Tables {
		if !t.isFollowedOrAwaited() {
			continue
		}
		tracked[t.ID] = &Tracked{
			table: t, serverUUID: r.memory.ServerUUID, Unswept: t.Unswept,
			Copying: t.Awaited || t.Ticket >= r.cursor.Ticket || r.isAhead(t) || r.cursor.RepeatsUntil != nil ||
				r.cursor.Unsettled != nil && *r.cursor.Unsettled == t.ID,
		}
		if t.Definition != nil {
			var err error
			if tracked[t.ID].Schema, err = s.types.schemaOf(t.ID, t.Definition); err != nil {
				return nil, err
			}
		}
	}
	return tracked, nil
}

// Selected asks the server for the tables that the selector takes.
func (s *Source) Selected(ctx context.Context) ([]schema.ID, error) {
	own := *s
	r, err := own.newReader(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer r.close()
	err = r.listExisting()
	return r.unfollowed(), err
}

// Unchanged reports whether a later checkpoint, which may lack the table, has neither copied nor redefined it.
func (t *Tracked) Unchanged(later *Tracked) bool {
	return later != nil && t.table.Ticket == later.table.Ticket && t.Unswept == later.Unswept && t.serverUUID == later.serverUUID &&
		reflect.DeepEqual(t.table.Definition, later.table.Definition)
}
