package sinktest

import (
	"context"
	"maps"
	"slices"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// TakeOver implements egress.TakeOver. Replacing a table fences every writer that has read the one before.
func (m *Memory) TakeOver(_ context.Context, session egress.Session, accept func([]event.TakenTable) error) (taken egress.Taken, err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, id := range slices.SortedFunc(maps.Keys(m.tables), schema.CompareIDs) {
		t := m.tables[id]
		if t == nil || t.pipeline != session.Pipeline || slices.Contains(session.Superseded, t.run) {
			continue
		}
		found := event.TakenTable{Table: id, Position: t.position, Columns: t.Layout.Names(), HasRows: len(t.Rows) > 0}
		t.State.Describe(&found)
		taken.Tables = append(taken.Tables, found)
	}
	if err := accept(taken.Tables); err != nil {
		return egress.Taken{}, err
	}
	for _, found := range taken.Tables {
		if next := *m.tables[found.Table]; next.run != session.Run {
			next.run = session.Run
			next.mark = egress.Mark{}
			next.State = next.State.AfterTakeOver(found.HasRows)
			m.tables[found.Table] = &next
		}
	}
	return taken, nil
}

func (w *writer) Positions(context.Context) (map[schema.ID]*event.Position, error) {
	positions := map[schema.ID]*event.Position{}
	for id, d := range w.drafts {
		if d.owner == egress.ThisRun {
			positions[id] = d.position
		}
	}
	return positions, nil
}

func (w *writer) Advance(ctx context.Context, id schema.ID, mark egress.Mark) error {
	d, err := w.load(ctx, id)
	if err != nil || d.mark.After(mark) {
		return err
	}
	d.position = mark.Stored.Following(d.position)
	return w.commit(id, d.mark, new(d.Table))
}
