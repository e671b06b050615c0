package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// takeOver implements egress.TakeOver. A table is fenced by a snapshot in this run's name, since every commit asserts
// its parent. The earlier run may create tables until it is fenced, so the catalog is searched until it shows no more.
func (s *Sink) takeOver(ctx context.Context, session egress.Session, accept func([]event.TakenTable) error) (_ egress.Taken, err error) {
	opened, err := s.openCatalog(ctx, false)
	if err != nil {
		return egress.Taken{}, err
	}
	w := newWriter(s, session, opened, opened.Close)
	defer func() { err = errors.Join(err, w.Close()) }()

	var taken egress.Taken
	seen := map[schema.ID]bool{}
	for {
		names, err := opened.AllTables(ctx)
		if err != nil {
			return taken, fmt.Errorf("cannot list the catalog's tables: %w", err)
		}
		found, err := w.findTables(ctx, names, seen)
		if err != nil || len(found) == 0 {
			return taken, err
		}
		if err := accept(slices.Concat(taken.Tables, found)); err != nil {
			return taken, err
		}
		fenced, err := eachTable(len(found), func(i int) (*event.TakenTable, error) { return w.fence(ctx, found[i].Table) })
		if err != nil {
			return taken, err
		}
		taken.Tables = append(taken.Tables, fenced...)
	}
}

// eachTable does work for several tables at once, and returns the results that are not nil.
func eachTable(count int, work func(i int) (*event.TakenTable, error)) (results []event.TakenTable, err error) {
	var group errgroup.Group
	var mutex sync.Mutex
	group.SetLimit(parallelism)
	for i := range count {
		group.Go(func() error {
			result, err := work(i)
			if result != nil {
				mutex.Lock()
				defer mutex.Unlock()
				results = append(results, *result)
			}
			return err
		})
	}
	err = group.Wait()
	slices.SortFunc(results, func(a, b event.TakenTable) int { return schema.CompareIDs(a.Table, b.Table) })
	return results, err
}

// findTables returns the tables to take over among those that have not been seen.
func (w *writer) findTables(ctx context.Context, names []table.Identifier, seen map[schema.ID]bool) ([]event.TakenTable, error) {
	var ids []schema.ID
	for _, name := range names {
		if id, err := schema.NewID(name...); err == nil && !seen[id] {
			seen[id] = true
			ids = append(ids, id)
		}
	}
	return eachTable(len(ids), func(i int) (*event.TakenTable, error) {
		w.session.Working()
		current, err := w.catalog.LoadTable(ctx, identifier(ids[i]))
		if errors.Is(err, egress.ErrUnavailable) || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		if err != nil {
			// If it is the pipeline's after all, the run stops at it as at any table of another run.
			slog.Info("a table that cannot be read is not taken over", "table", ids[i], "cause", err)
			return nil, nil
		}
		properties := current.Properties()
		if !w.mayTake(properties) {
			return nil, nil
		}
		position, err := egress.DecodePosition(properties[storedPositionKey])
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", ids[i], err)
		}
		return &event.TakenTable{Table: pipelineID(ids[i], properties), Position: position}, nil
	})
}

// pipelineID returns the id that the pipeline has for a table. A catalog may list it in another case, or in the default namespace.
func pipelineID(listed schema.ID, properties iceberg.Properties) schema.ID {
	var parts []string
	_ = json.Unmarshal([]byte(properties[idKey]), &parts) // the first release stored none
	if id, err := schema.NewID(parts...); err == nil && groupOf(id) == groupOf(listed) {
		return id
	}
	return listed
}

func (w *writer) mayTake(properties iceberg.Properties) bool {
	run := properties[runKey]
	return properties[pipelineKey] == w.session.Pipeline && run != "" && !slices.Contains(w.session.Superseded, run)
}

// fence returns nil for a table that the earlier run has dropped meanwhile.
func (w *writer) fence(ctx context.Context, id schema.ID) (*event.TakenTable, error) {
	for {
		taken, err := w.tryFence(ctx, id)
		switch {
		case errors.Is(err, errNoTable):
			return nil, nil
		case errors.Is(err, egress.ErrConflict) && ctx.Err() == nil:
			continue
		case err != nil:
			return nil, fmt.Errorf("table %s: %w", id, err)
		}
		return taken, nil
	}
}

func (w *writer) tryFence(ctx context.Context, id schema.ID) (*event.TakenTable, error) {
	current, err := w.loadTable(ctx, id)
	if err != nil {
		return nil, err
	}
	t, err := newLakeTable(ctx, id, w, current)
	if err != nil {
		return nil, err
	}
	if _, err := t.contents(); err != nil {
		return nil, t.markConflict(ctx, err)
	}
	facts := t.facts()
	taken := &event.TakenTable{Table: id, Position: t.head.position, Text: t.head.properties[positionKey], Columns: facts.Columns, HasRows: facts.HasRows}
	t.head.state.Describe(taken)
	if t.head.properties[runKey] == w.session.Run {
		return taken, nil
	}
	state := t.head.state.AfterTakeOver(facts.HasRows)
	step := commit{mark: egress.Mark{Position: taken.Text}, state: &state, keepsRows: true}
	if t.head.rolledBack {
		// The properties are those of a commit that the table no longer has.
		taken.Position = &event.Position{Inexact: true}
		step.mark.Stored = taken.Position
		return taken, t.markConflict(ctx, t.commit(ctx, step))
	}
	// After the fence, the earlier run's last snapshot would no longer tell where the rows of a copy belong.
	if isCommitted, err := t.restoreErasIn(ctx, step); isCommitted || err != nil {
		return taken, t.markConflict(ctx, err)
	}
	return taken, t.markConflict(ctx, t.commit(ctx, step))
}

// checkTakenKey refuses rows under another key than the earlier run's. A table that is adopted is checked at its creation.
func (t *lakeTable) checkTakenKey(wanted *schema.Table) error {
	had := t.head.properties[keyKey]
	if !t.head.state.TakenOver || had == egress.KeyText(wanted) {
		return nil
	}
	return fmt.Errorf("it was taken over with the key %s, but the pipeline now gives it %s; give it the earlier key with primary-keys in a transform rule, or drop it", had, egress.KeyText(wanted))
}

func otherRunError(properties iceberg.Properties) error {
	how := ""
	if properties[takenOverKey] != "" {
		how = ", after a take-over"
	}
	return fmt.Errorf("%w (pipeline %q, up to %s%s)", egress.ErrOtherRun, properties[pipelineKey], properties[positionKey], how)
}

// checkNotTakenOver comes before the creation of a table, which no commit can fence. It looks at another table of the run.
func (w *writer) checkNotTakenOver(ctx context.Context) error {
	const provedFor = time.Second
	if time.Since(time.UnixMilli(w.provedAt.Load())) < provedFor {
		return nil
	}
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(w.tables)), maps.Keys(w.created)) {
		current, err := w.loadTable(ctx, id)
		if errors.Is(err, errNoTable) {
			continue
		}
		if err != nil {
			return err
		}
		if properties := current.Properties(); properties[takenOverKey] != "" && properties[runKey] != w.session.Run {
			return fmt.Errorf("table %s: %w", id, otherRunError(properties))
		}
		break
	}
	w.provedAt.Store(time.Now().UnixMilli())
	return nil
}
