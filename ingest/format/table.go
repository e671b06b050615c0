package format

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// errNeedsChange says that a message cannot be encoded in a table's schema as it is.
var errNeedsChange = errors.New("it does not fit its table")

// table encodes the messages of one table in one schema.
type table struct {
	*schema.Table
	upstreamSchema string
	needs          ingest.Needs
	settings       *Settings

	columns []column
	places  map[string]int
	// metadata are the places of Settings.Metadata, or -1. required are those of the columns that a key needs a value
	// in, and finders those of all that it is made of.
	metadata, required, finders []int
	// guesses holds for each place in a row the column that was last found there.
	guesses []int

	before, after image
	zeroDates     int64
	// unread are the fields that a static schema has been seen to lack.
	unread map[string]bool
	// hasNewGaps says that the checkpoint lacks some.
	hasNewGaps bool
}

// image is a row, and which of its columns the message has.
type image struct {
	values  []schema.Value
	present []bool
}

func newTable(settings *Settings, from *schema.Table, upstreamSchema string, needs ingest.Needs) *table {
	t := &table{Table: from, upstreamSchema: upstreamSchema, needs: needs, settings: settings, places: map[string]int{}}
	required, finders := keyNames(from.PrimaryKey, needs)
	for i, c := range from.Columns {
		given, fixed := settings.givenType(from.ID, c.Name)
		same := given.Equal(c.Type.Nullable())
		t.columns = append(t.columns, column{Column: c, given: same, outdated: fixed && !same})
		t.places[c.Name] = i
		if isAmong(c.Name, required, needs) && !leavesKeyToRule(needs) {
			t.required = append(t.required, i)
		}
		if isAmong(c.Name, finders, needs) {
			t.finders = append(t.finders, i)
		}
	}
	for _, c := range settings.Metadata {
		t.metadata = append(t.metadata, from.Index(c.Name))
	}
	for _, side := range []*image{&t.before, &t.after} {
		*side = image{make([]schema.Value, len(from.Columns)), make([]bool, len(from.Columns))}
	}
	return t
}

// keyNames returns the columns that need a value, and those that find a row in the sink.
func keyNames(own []string, needs ingest.Needs) (required, finders []string) {
	if needs.SetsKey {
		return needs.Key, needs.KeyInputs
	}
	return own, own
}

// leavesKeyToRule reports whether only the transform can tell that a row needs its key.
func leavesKeyToRule(needs ingest.Needs) bool { return needs.SetsKey && needs.Filters }

func isAmong(name string, names []string, needs ingest.Needs) bool {
	return slices.Contains(names, name) || needs.AnyCase && slices.Contains(names, strings.ToLower(name))
}

// givenType returns the type that the user has given a column, if any, and whether it is to stay.
func (s *Settings) givenType(id schema.ID, name string) (t schema.Type, fixed bool) {
	if t, fixed = s.fixed[name]; fixed || s.initial[id] == nil {
		return t, fixed
	}
	if i := s.initial[id].Index(name); i >= 0 {
		t = s.initial[id].Columns[i].Type
	}
	return t, false
}

func (s *Settings) givesKey(id schema.ID) bool {
	return s.initial[id] != nil && s.initial[id].PrimaryKey != nil
}

// checkIdentity refuses a message about a table that only shares this one's id, or has another key by now.
func (t *table) checkIdentity(m *message) error {
	if string(m.upstreamSchema) != t.upstreamSchema && len(m.upstreamSchema) > 0 && t.upstreamSchema != "" {
		return fmt.Errorf("it is about schema %q, and earlier messages of that table about %q; set debezium-json.full-table-id.enabled, and run jetcdc reset", m.upstreamSchema, t.upstreamSchema)
	}
	if (m.primaryKey != nil || m.keyless && !t.settings.givesKey(t.ID)) && t.PrimaryKey != nil && !t.needs.SetsKey && !sameNames(m.primaryKey, t.PrimaryKey) {
		return fmt.Errorf("its key is (%s), but the table's is (%s), which cannot change; give it primary-keys in a transform rule, and run jetcdc reset",
			strings.Join(m.primaryKey, ", "), strings.Join(t.PrimaryKey, ", "))
	}
	return nil
}

func sameNames(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool { return !slices.Contains(b, name) })
}

// encode appends the changes of a message.
func (t *table) encode(out []byte, m *message, record *Record) (_ []byte, err error) {
	if err := t.checkIdentity(m); err != nil {
		return out, err
	}
	for i := range m.changes {
		from, change := &m.changes[i], event.Change{Time: m.time}
		if from.after != nil {
			if change.After, err = t.fill(&t.after, from.after, record); err != nil {
				return out, err
			}
		}
		if from.before != nil || from.isUpdate {
			if change.Before, err = t.fill(&t.before, from.before, record); err != nil {
				return out, err
			}
			change.Partial = t.completeBefore(from.isUpdate)
		}
		if from.padded {
			if err := t.checkLogged(from.before, from.logged); err != nil {
				return out, err
			}
			change.Partial = t.dropPadding() || change.Partial
		}
		if t.findsByWholeRow() {
			t.judgeGaps(&change)
		}
		row := change.After
		if row == nil {
			row = change.Before
		}
		for _, i := range t.required {
			if row[i].IsNull() {
				return out, lacksKey(t.Columns[i].Name)
			}
		}
		out = event.AppendChange(out, t.Table, &change)
	}
	return out, nil
}

func lacksKey(name string) error {
	return fmt.Errorf("it has no value for %s, which is in the key", schema.Quote(name))
}

func repeats(name []byte) error {
	return fmt.Errorf("it has two fields named %s", schema.Quote(string(name)))
}

func (t *table) fill(into *image, cells []cell, record *Record) ([]schema.Value, error) {
	clear(into.values)
	clear(into.present)
	for n := range cells {
		c := &cells[n]
		i := t.find(n, c.name)
		switch {
		case i < 0 && t.settings.isStatic():
			t.noteUnread(c)
			continue
		case i < 0 && c.kind == jx.Null && c.typed == nil:
			continue // it waits for its type
		case i < 0 || t.columns[i].Volatile:
			return nil, errNeedsChange
		case into.present[i]:
			return nil, repeats(c.name)
		}
		if into.present[i] = true; c.kind != jx.Null {
			var fits bool
			if into.values[i], fits = t.columns[i].take(c); !fits {
				return nil, errNeedsChange
			}
		}
	}
	for n, i := range t.metadata {
		if i >= 0 && t.columns[i].Volatile {
			into.values[i] = record.Metadata[n]
		} else if !t.settings.isStatic() {
			return nil, errNeedsChange
		}
	}
	return into.values, nil
}

// find returns the column of the n-th cell of a row, or -1.
func (t *table) find(n int, name []byte) int {
	if n < len(t.guesses) && t.columns[t.guesses[n]].Name == string(name) {
		return t.guesses[n]
	}
	i, found := t.places[string(name)]
	if !found {
		return -1
	}
	for len(t.guesses) <= min(n, maxColumns) {
		t.guesses = append(t.guesses, 0)
	}
	t.guesses[min(n, maxColumns)] = i
	return i
}

// completeBefore reports whether the old row may lack values. Where it lacks its key, an update has kept that.
func (t *table) completeBefore(isUpdate bool) (partial bool) {
	hasOthers, hasValues := false, false
	for i := range t.columns {
		if t.columns[i].Volatile {
			continue
		}
		partial = partial || !t.before.present[i] && (!isUpdate || t.after.present[i])
		if !slices.Contains(t.finders, i) {
			hasOthers, hasValues = true, hasValues || !t.before.values[i].IsNull()
		}
	}
	// PostgreSQL's producers send the key, and null for all else.
	partial = partial || len(t.finders) > 0 && hasOthers && !hasValues
	for _, i := range t.finders {
		if isUpdate && t.before.values[i].IsNull() && (!t.before.present[i] || slices.Contains(t.required, i)) {
			t.before.values[i] = t.after.values[i]
		}
	}
	return partial
}

func (t *table) noteUnread(c *cell) {
	if c.kind == jx.Null || t.unread[string(c.name)] || len(t.unread) >= maxColumns {
		return
	}
	if t.unread == nil {
		t.unread = map[string]bool{}
	}
	t.unread[string(c.name)] = true
	slog.Warn("a new field is left out, since schema.inference.strategy is static", "table", t.ID, "field", string(c.name))
}
