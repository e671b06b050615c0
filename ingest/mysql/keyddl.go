package mysql

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// Here the graph of keys follows DDL. It follows the changes of columns that leave an index true. After any other, it
// lets go of what it no longer knows, and leaves the rest to a survey.

// follow takes a statement after the tracker has.
func (c *cascades) follow(s *loggedStatement) error {
	if c == nil || c.r.server.logsCascades && len(c.Tables) == 0 {
		return nil
	}
	for i, name := range s.Names {
		id := c.r.idOf(name)
		if c.altered != nil {
			c.altered[id] = true
		}
		switch t := c.linked[id]; s.Kind {
		case mysqlddl.CreateTable:
			if t != nil && !s.surelyCreates() {
				continue // it has found the table there
			}
			c.lose(id)
			c.followNewKey(s, id)
			if s.surelyCreates() && slices.Contains(c.Rekeyed, id) {
				c.Empty = append(c.Empty, id)
			}
		case mysqlddl.AlterTable:
			return c.followAlter(s, id)
		case mysqlddl.RenameTable:
			if i%2 == 0 {
				c.followRename(id, c.r.idOf(s.Names[i+1]))
			}
		case mysqlddl.DropTable:
			c.lose(id)
		case mysqlddl.DropDatabase:
			for _, t := range slices.Clone(c.Tables) {
				if c.r.sameDatabase(t.ID.Schema, name.Database) {
					c.forget(t)
				}
			}
		case mysqlddl.TruncateTable:
			if t != nil && t.Index != 0 {
				c.truncate(t)
			}
		default:
		}
	}
	return nil
}

// truncate gives a table an empty index.
func (c *cascades) truncate(t *linkedTable) {
	c.store.Retire(t.Index)
	c.LastIndex++
	t.Index = c.LastIndex
	t.node.Index = t.Index
	c.r.remember = true
}

// rekey takes a table whose keys are no longer all known.
func (c *cascades) rekey(id schema.ID) {
	if !slices.Contains(c.Rekeyed, id) {
		c.Rekeyed = append(c.Rekeyed, id)
	}
	if c.altered != nil {
		c.altered[schema.ID{}] = true
	}
	c.r.remember = true
	c.r.tracker.RequestPreparation()
}

// concerns reports whether a table's keys may cascade to a captured one.
func (c *cascades) concerns(id schema.ID) bool {
	return c.linked[id] != nil || c.r.tracker.Table(id).IsCaptured() || c.isOutdated()
}

func (c *cascades) followNewKey(s *loggedStatement, id schema.ID) {
	if s.AddsCascade() && c.concerns(id) {
		c.rekey(id)
	}
}

// unlink lets go of a table's own keys.
func (c *cascades) unlink(t *linkedTable) {
	c.unindex(t)
	t.Keys = nil
	c.Watched = slices.DeleteFunc(c.Watched, func(key watchedKey) bool { return key.Child == t.ID })
	c.rekey(t.ID)
}

// forget lets go of a table, and of the keys that refer to it.
func (c *cascades) forget(gone *linkedTable) {
	for _, t := range c.Tables {
		if t == gone || slices.ContainsFunc(t.Keys, func(key linkedKey) bool { return key.Parent == gone.ID }) {
			c.unlink(t)
		}
	}
	c.Tables = slices.DeleteFunc(c.Tables, func(t *linkedTable) bool { return t == gone })
	c.relink()
}

// relink follows a change of the graph. The changes that XA transactions hold for it no longer fit.
func (c *cascades) relink() {
	c.link()
	c.r.remember = true
	for i, xa := range c.r.cursor.Prepared {
		c.r.takePrepared(xa.XID)
		c.r.cursor.Prepared[i].Unheld = true
	}
}

// lose takes a name that another table may now have.
func (c *cascades) lose(id schema.ID) {
	c.noteRows(id)
	if t := c.linked[id]; t != nil {
		c.forget(t)
	}
	for _, key := range slices.Clone(c.Watched) {
		if key.Parent == id {
			c.unlink(c.linked[key.Child])
			c.relink()
		}
	}
	c.forgetPlaces(id)
}

// forgetPlaces takes a table whose columns may have moved since their updates were noted.
func (c *cascades) forgetPlaces(id schema.ID) {
	if noted := c.changeOf(id); noted != nil && len(noted.Columns) > 0 {
		c.note(id, change{AnyColumn: true})
	}
}

// followRename takes a table's notes to its new name. The keys that it has and those that refer to it go along.
func (c *cascades) followRename(from, to schema.ID) {
	c.lose(from)
	c.lose(to)
	if noted := c.changeOf(from); noted != nil {
		c.note(to, *noted)
	}
	if c.concerns(to) {
		c.rekey(to)
	}
}

func (c *cascades) followAlter(s *loggedStatement, id schema.ID) error {
	c.forgetPlaces(id)
	if s.MayDropForeignKey() {
		c.followDroppedKey(id)
	}
	c.followNewKey(s, id)
	if name, exchanges := s.ExchangedWith(); exchanges {
		c.lose(c.r.idOf(name))
	}
	if name, renames := s.RenamedTo(); renames {
		c.followRename(id, c.r.idOf(name))
	}
	t := c.linked[id]
	if t == nil {
		return nil
	}
	altered, err := c.r.altered(s, t.Definition)
	switch {
	case errors.Is(err, ingest.ErrInterrupted):
		return err
	case err != nil || altered.RemovesRows || altered.ReplacesRows || altered.Table.Versioned != t.Definition.Versioned || !c.reshape(t, altered, s.Mode.Strict()):
		c.forget(t)
	default:
		c.relink()
	}
	return nil
}

// followDroppedKey takes a key that no survey will find. Unless it was linked until now, it may have cascaded.
func (c *cascades) followDroppedKey(id schema.ID) {
	const cause = "a foreign key may have cascaded to it, and was dropped before it could be read"
	t := c.linked[id]
	switch wasUnknown := !c.Surveyed || slices.Contains(c.Rekeyed, id); {
	case !wasUnknown || len(c.Changes) == 0:
	case t != nil:
		t.node.Miss(cause)
	default:
		c.miss(id, cause)
	}
	if t != nil && len(t.Keys) > 0 || slices.ContainsFunc(c.Watched, func(key watchedKey) bool { return key.Child == id }) {
		c.unlink(t)
		c.relink()
	}
}

// reshape gives a table its altered definition, and reports whether the stored rows still are the table's.
func (c *cascades) reshape(t *linkedTable, altered *mysqlddl.Alteration, strict bool) bool {
	fillInDefaults(altered)
	before, after := t.Definition, altered.Table
	renamed := func(names []string) (now []string) {
		for _, name := range names {
			i := slices.IndexFunc(altered.Origins, func(origin string) bool { return strings.EqualFold(origin, name) })
			if i < 0 {
				now = append(now, "")
			} else {
				now = append(now, after.Columns[i].Name)
			}
		}
		return now
	}
	if len(t.Keys) > 0 && !slices.Equal(renamed(before.Key), after.Key) {
		return false
	}
	rewritten := c.r.types.rewrittenColumns(before, altered, strict)
	columns := slices.Clone(t.Columns)
	for i, place := range t.places {
		if place < 0 {
			continue
		}
		column := &columns[i]
		column.Name = renamed([]string{column.Name})[0]
		if column.Name == "" && !column.Compared {
			continue
		}
		mayCollateAnew := column.Collation != "" && slices.Contains(altered.Redefined, column.Name)
		if column.Name == "" || mayCollateAnew || slices.Contains(rewritten, column.Name) || !keepsCells(&before.Columns[place], &after.Columns[after.Index(column.Name)]) {
			return false
		}
	}
	for i, column := range after.Columns {
		if altered.Origins[i] != "" || !t.Whole {
			continue
		}
		value, isKnown := defaultCell(&column)
		if !isKnown || slices.Contains(rewritten, column.Name) || len(after.Key) == 0 {
			return false
		}
		columns = append(columns, indexedColumn{Name: column.Name, Default: value})
	}

	t.Definition = after
	t.Altered = true
	c.r.tracker.RequestPreparation()
	t.Columns = columns
	for _, child := range c.Tables {
		for i := range child.Keys {
			key := &child.Keys[i]
			if child == t {
				key.Columns = renamed(key.Columns)
			}
			if key.Parent == t.ID {
				key.Referenced = renamed(key.Referenced)
			}
		}
	}
	return true
}

// keepsCells reports whether a column that keeps its values keeps the form that they have in the index too.
func keepsCells(old, now *mysqlddl.Column) bool {
	keepsNumbers := len(now.Labels) >= len(old.Labels) && slices.Equal(old.Labels, now.Labels[:len(old.Labels)])
	return old.IsInteger() && now.IsInteger() || old.Type == now.Type && old.Charset == now.Charset && old.Scale == now.Scale && keepsNumbers
}

// defaultCell returns what the index would hold of a column's constant default, or nil for NULL.
func defaultCell(column *mysqlddl.Column) (data *string, isKnown bool) {
	switch {
	case column.Default == nil:
		return nil, true
	case column.IsInteger():
		number, err := strconv.ParseInt(*column.Default, 10, 64)
		encoded, _ := appendCell(nil, column, false, cell{number: number}) // a number never fails
		return new(string(encoded)), err == nil
	default:
		isSpelled := column.Charset == "utf8mb4" && !strings.Contains(*column.Default, "?") // the server lists so what it cannot spell
		return column.Default, isCollated(column) && (isSpelled || *column.Default == "")
	}
}
