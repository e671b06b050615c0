package mysql

import (
	"errors"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/mysql/cascade"
	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// keyGraph is the cascading keys above the captured tables, as of the cursor. It is a part of the checkpoint.
type keyGraph struct {
	// Surveyed says that the server has been asked. Logged says that it then logged cascades itself.
	Surveyed bool `msgpack:"surveyed,omitempty"`
	Logged   bool `msgpack:"logged,omitempty"`
	// Starting says that the first copies of the pipeline wait for that.
	Starting bool `msgpack:"starting,omitempty"`
	// LastCopy is the tracker's at the last survey. A later copy may be of a table whose keys are unknown.
	LastCopy int `msgpack:"last-copy,omitempty"`
	// Rekeyed are the tables that may have gained a key since, or have one that is no longer linked.
	Rekeyed []schema.ID `msgpack:"rekeyed,omitempty"`
	// Empty are those of them that were created so, and have had no row for a key to cascade to.
	Empty []schema.ID `msgpack:"empty,omitempty"`
	// Changes are the notes that have been taken while the graph was outdated.
	Changes []*change `msgpack:"changes,omitempty"`

	Tables  []*linkedTable `msgpack:"tables,omitempty"`
	Watched []watchedKey   `msgpack:"watched,omitempty"`
	// LastIndex is the last number that an index has got.
	LastIndex uint32 `msgpack:"last-index,omitempty"`
}

// linkedTable is a captured table with a cascading key, or a table above one.
type linkedTable struct {
	ID         schema.ID       `msgpack:"id"`
	Definition *mysqlddl.Table `msgpack:"definition"`
	// Altered says that the server has not listed the Definition since DDL, whose changes of defaults are not followed.
	Altered bool `msgpack:"altered,omitempty"`
	// Keys are its own. A table with any is to have an index.
	Keys []linkedKey `msgpack:"keys,omitempty"`
	// Columns are those of a cascade.Row. Whole says that they are all, and not only those of keys.
	Columns []indexedColumn `msgpack:"columns"`
	Whole   bool            `msgpack:"whole,omitempty"`
	Index   uint32          `msgpack:"index,omitempty"`
	// IndexLost says that it has none because the store, or a part of the binlog, was lost.
	IndexLost bool `msgpack:"index-lost,omitempty"`
	// Copy is the number of the table's copy that the index is as new as, or nextCopy.
	Copy int `msgpack:"copy,omitempty"`

	node *cascade.Table
	// places has for each of the Columns its place in the Definition, or -1.
	places []int
	// fitting is the last definition of the followed table that was found to be the same.
	fitting *mysqlddl.Table
	// waiting are cascaded rows that are yet to be put out.
	waiting heldRows
}

// nextCopy marks an index that was built while its table was awaited.
const nextCopy = -1

type indexedColumn struct {
	// Name is empty once the column has been dropped.
	Name string `msgpack:"name"`
	// Compared says that rows are found by it. Collation is set for text that a foreign key compares.
	Compared  bool   `msgpack:"compared,omitempty"`
	Collation string `msgpack:"collation,omitempty"`
	// Default is the value of the rows that were stored before it was added, or nil for NULL.
	Default *string `msgpack:"default,omitempty"`
}

type linkedKey struct {
	Parent     schema.ID      `msgpack:"parent"`
	Columns    []string       `msgpack:"columns"`
	Referenced []string       `msgpack:"referenced"`
	OnDelete   cascade.Action `msgpack:"on-delete,omitempty"`
	OnUpdate   cascade.Action `msgpack:"on-update,omitempty"`
}

func (k linkedKey) equals(other linkedKey) bool {
	sameNames := slices.EqualFunc(k.Columns, other.Columns, strings.EqualFold) && slices.EqualFunc(k.Referenced, other.Referenced, strings.EqualFold)
	return sameNames && k.Parent == other.Parent && k.OnDelete == other.OnDelete && k.OnUpdate == other.OnUpdate
}

// watchedKey is one whose cascades cannot be worked out.
type watchedKey struct {
	Parent   schema.ID `msgpack:"parent"`
	Child    schema.ID `msgpack:"child"`
	OnDelete bool      `msgpack:"on-delete,omitempty"`
	OnUpdate bool      `msgpack:"on-update,omitempty"`
	// Cause says why, and what to do.
	Cause string `msgpack:"cause"`
}

// change is what has happened to the rows of one table.
type change struct {
	Table   schema.ID `msgpack:"table"`
	Deleted bool      `msgpack:"deleted,omitempty"`
	// Columns are the places of those that were updated. AnyColumn says that they are not known.
	Columns   []int `msgpack:"columns,omitempty"`
	AnyColumn bool  `msgpack:"any-column,omitempty"`
}

func (g *keyGraph) table(id schema.ID) *linkedTable {
	if i := slices.IndexFunc(g.Tables, func(t *linkedTable) bool { return t.ID == id }); i >= 0 {
		return g.Tables[i]
	}
	return nil
}

func (g *keyGraph) changeOf(id schema.ID) *change {
	if i := slices.IndexFunc(g.Changes, func(noted *change) bool { return noted.Table == id }); i >= 0 {
		return g.Changes[i]
	}
	return nil
}

// withAncestors returns the tables and all above them.
func (g *keyGraph) withAncestors(tables []*linkedTable) []*linkedTable {
	found := slices.Clone(tables)
	for i := 0; i < len(found); i++ {
		for _, key := range found[i].Keys {
			if parent := g.table(key.Parent); !slices.Contains(found, parent) {
				found = append(found, parent)
			}
		}
	}
	return found
}

// makeNodes gives the tables their form for the package cascade, and returns them by name.
func (g *keyGraph) makeNodes() map[schema.ID]*linkedTable {
	byID := map[schema.ID]*linkedTable{}
	for _, t := range g.Tables {
		byID[t.ID] = t
		t.node = &cascade.Table{Index: t.Index, Defaults: make(cascade.Row, len(t.Columns))}
		if len(t.Keys) > 0 {
			t.node.Identity = t.placesOf(t.Definition.Key)
		}
		t.fitting = nil
		t.places = nil
		for i, column := range t.Columns {
			t.places = append(t.places, t.Definition.Index(column.Name))
			if column.Default != nil {
				t.node.Defaults[i].Data = append([]byte{}, *column.Default...)
			}
		}
	}
	for _, t := range g.Tables {
		for _, key := range t.Keys {
			parent := byID[key.Parent]
			cascade.Link(&cascade.Key{
				Parent: parent.node, Child: t.node, Referenced: parent.placesOf(key.Referenced), Columns: t.placesOf(key.Columns),
				OnDelete: key.OnDelete, OnUpdate: key.OnUpdate,
			})
		}
	}
	return byID
}

// link follows each change of the graph.
func (c *cascades) link() {
	c.linked = c.makeNodes()
	for _, t := range c.Tables {
		t.node.Observer = observer{c, t}
	}
}

// column returns the place of a column in the table's rows, or -1.
func (t *linkedTable) column(name string) int {
	return slices.IndexFunc(t.Columns, func(column indexedColumn) bool { return strings.EqualFold(column.Name, name) })
}

func (t *linkedTable) placesOf(names []string) (places []int) {
	for _, name := range names {
		places = append(places, t.column(name))
	}
	return places
}

// valuesOf turns a row of the index into one of the followed table, in which the values that the index lacks are absent.
func (t *linkedTable) valuesOf(followed *table, row cascade.Row) (values []schema.Value, err error) {
	if row == nil {
		return nil, nil
	}
	if t.fitting != followed.Definition && !sameLayout(t.Definition.Columns, followed.Definition.Columns) {
		return nil, errors.New("the index has other columns")
	}
	t.fitting = followed.Definition
	values = slices.Repeat([]schema.Value{schema.Absent}, len(t.Definition.Columns))
	var uncounted int64
	for i, place := range t.places {
		switch {
		case place < 0 || row[i].Absent:
		case row[i].Data == nil:
			values[place] = schema.Null
		default:
			if values[place], err = followed.decode(place, cellOf(&t.Definition.Columns[place], row[i].Data), &uncounted); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

// isOutdated reports whether a captured table may have a key that the graph lacks.
func (c *cascades) isOutdated() bool {
	return !c.Surveyed || len(c.Rekeyed) > 0 || c.LastCopy != c.r.tracker.LastCopy()
}

// note adds to what is known to have happened to a table.
func (c *cascades) note(id schema.ID, more change) {
	noted := c.changeOf(id)
	if noted == nil {
		noted = &change{Table: id}
		c.Changes = append(c.Changes, noted)
		c.r.remember = true
	}
	if more.Deleted && !noted.Deleted || more.AnyColumn && !noted.AnyColumn {
		noted.Deleted = noted.Deleted || more.Deleted
		noted.AnyColumn = noted.AnyColumn || more.AnyColumn
		c.r.remember = true
	}
	for _, column := range more.Columns {
		if !slices.Contains(noted.Columns, column) {
			noted.Columns = append(noted.Columns, column)
			c.r.remember = true
		}
	}
}

// noteRows takes a table that may have got rows.
func (c *cascades) noteRows(id schema.ID) {
	if i := slices.Index(c.Empty, id); i >= 0 {
		c.Empty = slices.Delete(c.Empty, i, i+1)
		c.r.remember = true
	}
}

// conclude ends a survey.
func (c *cascades) conclude() {
	c.r.remember = c.r.remember || c.isOutdated() || c.Logged != c.r.server.logsCascades
	c.checked = true
	c.Surveyed = true
	c.Logged = c.r.server.logsCascades
	c.Starting = false
	c.LastCopy = c.r.tracker.LastCopy()
	c.Rekeyed = nil
	c.Empty = nil
	c.Changes = nil
}
