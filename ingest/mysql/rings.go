package mysql

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Rows may refer to one another in a ring, so that the delete of one cascades back to itself. A server that logs cascades
// then logs that cascade, and afterwards the delete with the row as it was before. So the row is deleted twice, or its
// old image has values that were set to NULL meanwhile.

// ringRows is how many rows of one statement are remembered at least.
const ringRows = 50_000

// rings has what the statement at hand has lately done to rows. The older half is forgotten when the newer is full.
type rings struct {
	newer, older map[xxh3.Uint128]fate
}

// fate is that a row was deleted, or else the places of the columns that were set to NULL.
type fate struct {
	isDeleted bool
	nulled    []int
}

// identityOf goes by the primary key, or else by all columns. It reports false if the row lacks one of those.
func identityOf(t *schema.Table, row []schema.Value) (xxh3.Uint128, bool) {
	spelled := []byte(t.ID.String())
	for i, column := range t.Columns {
		switch {
		case len(t.PrimaryKey) > 0 && !t.IsKey(column.Name):
		case row[i].IsAbsent():
			return xxh3.Uint128{}, false
		case row[i].IsNull():
			spelled = append(spelled, 0)
		default:
			spelled = strconv.AppendQuote(spelled, schema.Format(column.Type, row[i]))
		}
	}
	return xxh3.Hash128(spelled), true
}

// remember passes over a row that cannot be told.
func (g *rings) remember(t *schema.Table, row []schema.Value, what fate) {
	id, isKnown := identityOf(t, row)
	if !isKnown {
		return
	}
	if g.newer == nil || len(g.newer) == ringRows {
		g.older = g.newer
		g.newer = map[xxh3.Uint128]fate{}
	}
	g.newer[id] = what
}

// take returns what is remembered of a row, and forgets it. If the row cannot be told, it forgets all.
func (g *rings) take(t *schema.Table, row []schema.Value) fate {
	if row == nil || len(g.newer)+len(g.older) == 0 {
		return fate{}
	}
	id, isKnown := identityOf(t, row)
	if !isKnown {
		*g = rings{}
		return fate{}
	}
	what, isNewer := g.newer[id]
	if !isNewer {
		what = g.older[id]
	}
	delete(g.newer, id)
	delete(g.older, id)
	return what
}

// mend takes each change of a statement, and reports whether it is to be put out. It fails for a delete that may be of
// either of two equal rows.
func (g *rings) mend(t *schema.Table, change *event.Change) (keep bool, err error) {
	earlier := g.take(t, change.Before)
	g.take(t, change.After)
	switch {
	case change.After == nil:
		return g.mendDelete(t, change.Before, earlier)
	case change.Before != nil:
		g.noteUpdate(t, change, earlier)
	}
	return true, nil
}

func (g *rings) mendDelete(t *schema.Table, row []schema.Value, earlier fate) (keep bool, err error) {
	if len(t.PrimaryKey) == 0 && earlier.nulled != nil {
		return false, fmt.Errorf("a row of table %s, which has no primary key, may have been changed by the cascade of its own delete", t.ID)
	}
	if len(t.PrimaryKey) == 0 {
		return true, nil
	}
	for _, i := range earlier.nulled {
		if !row[i].IsAbsent() {
			row[i] = schema.Null
		}
	}
	g.remember(t, row, fate{isDeleted: true})
	return !earlier.isDeleted, nil
}

// noteUpdate remembers the columns that the statement has set to NULL so far. A late delete finds a row by its new key,
// or else by its old image.
func (g *rings) noteUpdate(t *schema.Table, change *event.Change, earlier fate) {
	var nulled []int
	for i, value := range change.After {
		if value.IsNull() && (!change.Before[i].IsNull() || slices.Contains(earlier.nulled, i)) {
			nulled = append(nulled, i)
		}
	}
	switch {
	case nulled == nil:
	case len(t.PrimaryKey) == 0:
		g.remember(t, change.Before, fate{nulled: nulled})
	default:
		g.remember(t, change.After, fate{nulled: nulled})
	}
}

func (r *reader) mendRing(t *table, statement *rings, change *event.Change) (keep bool) {
	keep, err := statement.mend(t.Schema, change)
	if err != nil {
		r.miss(t, err)
	}
	return keep
}
