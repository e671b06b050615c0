package stream

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
)

// MostLanes bounds the memory and the reading that lanes cost: each reads all of EVOLVED.
const MostLanes = 32

var errDealtAnew = fmt.Errorf("%w: the sink's tables were dealt to other lanes", ErrRestart)

// layout says which lane of the sink writes which table.
//
//   - Schema-evolve stamps each batch with the count of lanes. So all lanes of a generation end before the same batch,
//     without having to hear of it, and those of the next begin there. No table is ever ahead of its lane's beginning.
//   - Within a generation a table keeps its lane. Whichever lane meets it first deals it, by a fenced write.
type layout struct {
	Generation int `msgpack:"generation"`
	Lanes      int `msgpack:"lanes"`
	// From is where the generation begins. Tables are as of then, and those that were dealt since.
	From   Progress             `msgpack:"from"`
	Tables packed[[]TableState] `msgpack:"tables,omitempty"`
}

// Grouping returns the same text for tables that must share a lane.
type Grouping func(schema.ID) string

func (l *layout) count() int { return max(l.Lanes, 1) }

func (r *Run) layoutKey() key[layout] { return keyOf[layout]("layout." + r.ID) }

func (r *Run) layout(ctx context.Context) (layout, error) {
	lanes, _, err := r.layoutKey().load(ctx, r.store)
	return lanes, err
}

func (r *Run) lostLayout() error {
	return damaged(bucketStream(r.store.name("state")), "has lost the record of the sink's lanes")
}

// dealer gives a table the lane of its group, and a new group the lane that has fewest.
type dealer struct {
	group  Grouping
	laneOf map[string]int
	groups []int
}

func newDealer(lanes int, group Grouping, dealt []TableState) *dealer {
	d := &dealer{group: group, laneOf: map[string]int{}, groups: make([]int, lanes)}
	for _, t := range dealt {
		if t.Table.Name != "" {
			d.place(group(t.Table), t.Lane)
		}
	}
	return d
}

func (d *dealer) place(group string, lane int) int {
	if _, known := d.laneOf[group]; !known {
		d.laneOf[group] = lane
		d.groups[lane]++
	}
	return d.laneOf[group]
}

func (d *dealer) deal(table schema.ID) int {
	return d.place(d.group(table), slices.Index(d.groups, slices.Min(d.groups)))
}

// succeed begins the next generation if every lane has ended. The busiest tables are dealt first, so they part.
func (r *Run) succeed(ctx context.Context, group Grouping) error {
	_, err := r.layoutKey().edit(ctx, r.store, func(lanes *layout) (bool, error) {
		cursors, err := r.cursorsOf(ctx, lanes, true)
		if err != nil || slices.ContainsFunc(cursors, func(c Cursor) bool { return c.Successors == 0 }) {
			return false, err
		}
		*lanes = layout{Generation: lanes.Generation + 1, Lanes: cursors[0].Successors, From: cursors[0].Progress}
		var tables []TableState
		for _, cursor := range cursors {
			tables = append(tables, cursor.Tables...)
		}
		tables = slices.DeleteFunc(tables, func(t TableState) bool { return t.Table.Name == "" && t.Lane >= lanes.Lanes })
		rows := func(t TableState) int64 { return t.Inserts + t.Updates + t.Deletes }
		slices.SortStableFunc(tables, func(a, b TableState) int { return cmp.Compare(rows(b), rows(a)) })
		dealer := newDealer(lanes.Lanes, group, nil)
		for i, t := range tables {
			if t.Table.Name != "" {
				tables[i].Lane = dealer.deal(t.Table)
			}
		}
		lanes.Tables, err = pack(tables)
		return true, err
	})
	return err
}

func (r *Run) wantedLanesKey() key[int] { return keyOf[int]("lanes." + r.ID) }

// WantLanes asks schema-evolve for a count of lanes. Unless it insists, a count that was asked for before stays.
func (r *Run) WantLanes(ctx context.Context, count int, insists bool) error {
	_, err := r.wantedLanesKey().edit(ctx, r.store, func(wanted *int) (bool, error) {
		changes := *wanted != count && (insists || *wanted == 0)
		*wanted = count
		return changes, nil
	})
	return err
}

// WantedLanes returns the count that was last asked for.
func (r *Run) WantedLanes(ctx context.Context) (int, error) {
	wanted, _, err := r.wantedLanesKey().load(ctx, r.store)
	return max(wanted, 1), err
}
