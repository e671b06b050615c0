package mysql

import (
	"context"
	"fmt"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Tracked implements ingest.Auditable.
func (s *Source) Tracked(at ingest.Checkpoint) (map[schema.ID]*ingest.Tracked, error) {
	r, all := s.unconnectedReader(nil), map[schema.ID]*ingest.Tracked{}
	if err := r.restore(at); err != nil {
		return nil, err
	}
	for _, t := range r.tracker.Tables() {
		if !t.IsCaptured() {
			continue
		}
		tracked := &ingest.Tracked{KeepsRows: t.Kept != tablecopy.KeptNone, Copying: r.tracker.IsCopying(t) || r.cursor.RepeatsUntil != nil || r.cursor.LookedUp.has(t.ID)}
		if t.IsFollowed() {
			definition, err := event.Marshal(0, r.tables[t.ID].Definition)
			if err != nil {
				return nil, err
			}
			tracked.Schema = t.Schema
			tracked.Revision = fmt.Sprintf("%s %d %s", r.memory.ServerUUID, t.CopyNumber, definition)
		}
		all[t.ID] = tracked
	}
	return all, nil
}

// Selected implements ingest.Auditable.
func (s *Source) Selected(ctx context.Context) ([]schema.ID, error) {
	own := *s
	r, err := own.newReader(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if _, err := r.listExisting(); err != nil {
		return nil, err
	}
	return r.tracker.Unfollowed(), nil
}
