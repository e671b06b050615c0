package mysqlddl

import (
	"slices"
	"strings"
)

// ForeignKey is a constraint as SHOW CREATE TABLE gives it.
type ForeignKey struct {
	Name                string
	Parent              Name
	Columns, Referenced []string
	// OnDelete and OnUpdate are "CASCADE", "SET NULL", or "" for an action that changes no row.
	OnDelete, OnUpdate string
}

// CascadingKeys returns the foreign keys of a CREATE TABLE that change rows. A parent is in the table's database
// unless it names another.
func (s *Statement) CascadingKeys() (keys []ForeignKey) {
	for _, element := range s.body.peek().inside.list() {
		var key ForeignKey
		if element.accept("CONSTRAINT") {
			key.Name = element.next().text
		}
		if !element.accept("FOREIGN", "KEY") {
			continue
		}
		key.Columns = columnNames(element.next())
		element.accept("REFERENCES")
		key.Parent = (&Statement{database: s.Names[0].Database}).name(&element)
		key.Referenced = columnNames(element.next())
		key.OnDelete = element.action("DELETE")
		key.OnUpdate = element.action("UPDATE")
		if key.OnDelete != "" || key.OnUpdate != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

func columnNames(list token) (names []string) {
	for _, item := range list.inside.list() {
		names = append(names, item.peek().text)
	}
	return names
}

// action returns the first that changes rows at an event, wherever it stands.
func (ts tokens) action(event string) string {
	for i, t := range ts {
		for _, action := range [][]string{{"CASCADE"}, {"SET", "NULL"}} {
			if rest := ts[i:]; rest.accept("ON", event) && rest.has(action...) {
				return strings.Join(action, " ")
			}
		}
		if action := t.inside.action(event); action != "" {
			return action
		}
	}
	return ""
}

// AddsCascade reports whether a CREATE or ALTER TABLE gives its table a foreign key that changes rows.
func (s *Statement) AddsCascade() bool {
	return s.body.action("DELETE") != "" || s.body.action("UPDATE") != ""
}

// MayDropForeignKey reports whether an ALTER TABLE drops a foreign key, or a constraint that may be one.
func (s *Statement) MayDropForeignKey() bool {
	return slices.ContainsFunc(s.body.list(), func(clause tokens) bool {
		return clause.has("DROP", "FOREIGN") || clause.has("DROP", "CONSTRAINT")
	})
}
