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

func (g *rings) remember(row xxh3.Uint128, what fate) {
	if g.newer == nil || len(g.newer) == ringRows {
		g.older = g.newer
		g.newer = map[xxh3.Uint128]fate{}
	}
	g.newer[row] = what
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
	earlier, hasKey := g.take(t, change.Before), len(t.PrimaryKey) > 0
	g.take(t, change.After)
	if change.Before == nil {
		return true, nil
	}
	if change.After == nil && earlier.nulled != nil && !hasKey {
		return false, fmt.Errorf("a row of table %s, which has no primary key, may have been changed by the cascade of its own delete", t.ID)
	}

	next := fate{isDeleted: change.After == nil && hasKey}
	for _, i := range earlier.nulled {
		switch {
		case change.After == nil && !change.Before[i].IsAbsent():
			change.Before[i] = schema.Null
		case change.After != nil && change.After[i].IsNull():
			next.nulled = append(next.nulled, i)
		}
	}
	for i, value := range change.After {
		if value.IsNull() && !change.Before[i].IsNull() && !slices.Contains(next.nulled, i) {
			next.nulled = append(next.nulled, i)
		}
	}
	if next.isDeleted || next.nulled != nil {
		row := change.Before
		if hasKey && change.After != nil {
			row = change.After
		}
		if id, isKnown := identityOf(t, row); isKnown {
			g.remember(id, next)
		}
	}
	return !earlier.isDeleted || change.After != nil, nil
}

func (r *reader) mendRing(t *table, statement *rings, change *event.Change) (keep bool) {
	keep, err := statement.mend(t.Schema, change)
	if err != nil {
		r.miss(t, err)
	}
	return keep
}
