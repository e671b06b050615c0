package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
)

// creation returns the statements that make a table of this shape. Only the key is NOT NULL, and no column has a default,
// since a source's constraints are the source's to keep.
func (s *shape) creation(name string) []string {
	r := s.relation(name, "")
	var parts []string
	for i, c := range r.columns {
		part := pgclient.Name(c.name) + " " + c.sql.String()
		if r.isUnique && slices.Contains(r.key, i) {
			part += " NOT NULL"
		}
		parts = append(parts, part)
	}
	if r.isUnique {
		parts = append(parts, "PRIMARY KEY ("+list(quotedNames(r.pick(r.key)))+")")
	}
	statements := []string{fmt.Sprintf("CREATE TABLE %s (%s)", name, list(parts))}
	if s.sink.isHologres() {
		statements = append(statements, s.sink.hologres.propertyCalls(r, s.change.After)...)
	}
	return append(statements, s.comments(name, &schema.Table{})...)
}

// alterations returns the statements that give the table this shape. isEmptied says that its rows are taken out meanwhile.
func (s *shape) alterations(isEmptied bool) []string {
	changesKey := s.changesKey()
	var statements []string
	if changesKey {
		statements = s.keyRemoval()
	}
	statements = slices.Concat(statements, s.drops(), s.renames())
	for _, c := range s.columns {
		name := pgclient.Name(c.name)
		switch {
		case c.isRetyped() && c.isConverted:
			statements = append(statements, s.alter("ALTER COLUMN %s TYPE %s USING NULL", name, c.sql))
		case c.isRetyped():
			statements = append(statements, s.alter("ALTER COLUMN %s TYPE %s", name, c.sql))
		case s.fillsByDefault(c) && !isEmptied:
			statements = append(statements, s.alter("ADD COLUMN %s %s DEFAULT %s", name, c.sql, literals(string(c.fill))), s.alter("ALTER COLUMN %s DROP DEFAULT", name))
		case c.isNew():
			statements = append(statements, s.alter("ADD COLUMN %s %s", name, c.sql))
		}
	}
	if changesKey {
		statements = append(statements, s.keyAddition()...)
	}
	switch s.change.Kind {
	case schema.AddColumn, schema.AlterComment:
		statements = append(statements, s.comments(s.old.name, s.change.Before)...)
	}
	return statements
}

func (s *shape) alter(format string, arguments ...any) string {
	return "ALTER TABLE " + s.old.name + " " + fmt.Sprintf(format, arguments...)
}

// fillsByDefault reports whether stored rows can read a new column's value without being written again.
func (s *shape) fillsByDefault(c shapedColumn) bool {
	return c.isNew() && c.fill != nil && !s.sink.isHologres()
}

func (s *shape) drops() (statements []string) {
	for origin, old := range s.old.columns {
		if !slices.ContainsFunc(s.columns, func(c shapedColumn) bool { return c.origin == origin }) {
			statements = append(statements, s.alter("DROP COLUMN %s", pgclient.Name(old.name)))
		}
	}
	if s.sink.isHologres() && statements != nil {
		statements = slices.Insert(statements, 0, "SET hg_experimental_enable_drop_column = on")
	}
	return statements
}

// renames go by way of another name where a column takes the name that another has had.
func (s *shape) renames() (statements []string) {
	var last []string
	for i, c := range s.columns {
		if c.isNew() || c.name == c.was.name {
			continue
		}
		from := pgclient.Name(c.was.name)
		if s.old.index(c.name) < 0 {
			statements = append(statements, s.alter("RENAME COLUMN %s TO %s", from, pgclient.Name(c.name)))
			continue
		}
		via := pgclient.Name(fmt.Sprint(helperPrefix(s.plan.table.id), i))
		statements = append(statements, s.alter("RENAME COLUMN %s TO %s", from, via))
		last = append(last, s.alter("RENAME COLUMN %s TO %s", via, pgclient.Name(c.name)))
	}
	return append(statements, last...)
}

func (s *shape) plainIndex() string { return helperPrefix(s.plan.table.id) + "key" }

func (s *shape) keyRemoval() []string {
	t := s.plan.table
	statements := []string{"DROP INDEX IF EXISTS " + pgclient.Name(schemaOf(t.id), s.plainIndex())}
	if t.described.keyName != "" {
		statements = append(statements, s.alter("DROP CONSTRAINT %s", pgclient.Name(t.described.keyName)))
	}
	for _, name := range t.described.key {
		statements = append(statements, s.alter("ALTER COLUMN %s DROP NOT NULL", pgclient.Name(name)))
	}
	return statements
}

func (s *shape) keyAddition() []string {
	r := s.relation(s.old.name, "")
	key := list(quotedNames(r.pick(r.key)))
	switch {
	case r.isUnique:
		return []string{s.alter("ADD PRIMARY KEY (%s)", key)}
	case len(r.key) > 0:
		return []string{fmt.Sprintf("CREATE INDEX %s ON %s (%s)", pgclient.Name(s.plainIndex()), r.name, key)}
	default:
		return nil
	}
}

// comments returns the statements for the comments that differ from those of an earlier schema.
func (s *shape) comments(name string, before *schema.Table) (statements []string) {
	comment := func(object, text string) {
		// A comment is no row, so it may lose what the server cannot store.
		text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "")
		statements = append(statements, "COMMENT ON "+object+" IS "+literals(text))
	}
	after := s.change.After
	if after.Comment != before.Comment {
		comment("TABLE "+name, after.Comment)
	}
	for _, c := range after.Columns {
		was := ""
		if i := before.Index(c.Name); i >= 0 {
			was = before.Columns[i].Comment
		}
		if c.Comment != was && s.find(c.Name) >= 0 {
			comment("COLUMN "+name+"."+pgclient.Name(c.Name), c.Comment)
		}
	}
	return statements
}

// fills returns the statements that give stored rows their values in new columns, unless a rewrite does.
func (s *shape) fills() (statements []string) {
	var ofAll, ofSource []string
	for _, c := range s.columns {
		name := pgclient.Name(c.name)
		if c.fill != nil && !s.fillsByDefault(c) {
			ofAll = append(ofAll, name+" = "+literals(string(c.fill)))
		}
		switch {
		case c.donor == nil:
		case c.donor.origin < 0:
			ofSource = append(ofSource, name+" = "+literals(string(c.donor.constant)))
		default:
			ofSource = append(ofSource, name+" = "+pgclient.Name(c.donor.name))
		}
	}
	if ofAll != nil {
		statements = append(statements, "UPDATE "+s.old.name+" SET "+list(ofAll))
	}
	if ofSource != nil {
		statement := "UPDATE " + s.old.name + " SET " + list(ofSource)
		if detail := s.change.Detail; detail.Shared {
			statement += " WHERE " + pgclient.Name(s.change.After.SourceColumn) + " = " + literals(detail.Source.String())
		}
		statements = append(statements, statement)
	}
	return statements
}
