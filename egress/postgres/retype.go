package postgres

import (
	"github.com/jetcdc/jetcdc/schema"
)

func (s *shape) alterType(wanted schema.Column) error {
	at, state := s.find(wanted.Name), s.plan.table.record.State
	if at < 0 {
		return nil
	}
	has, stored := s.columns[at].stored, storedType(wanted.Type)
	was := storedType(s.change.Before.Columns[s.change.Before.Index(wanted.Name)].Type)
	// An earlier run or the user has made the column wider than this run knows, and may have stored such values.
	mayHoldMore := (state.TakenOver || state.Adopted) && !s.change.Recopied && !has.Equal(was) && has.Covers(was)
	if mayHoldMore && has.Covers(stored) {
		return nil
	}
	if mayHoldMore && state.TakenOver {
		_, err := s.receive(wanted)
		return err
	}
	return s.retype(at, stored)
}

// retype keeps the column's type in the server if that holds the new values too.
func (s *shape) retype(at int, to schema.Type) error {
	c := &s.columns[at]
	if c.stored.Equal(to) {
		return nil
	}
	sql, from := s.sink.typeOf(to), c.was.stored
	if to.Covers(from) && c.was.sql.isNumericFor(to) {
		return c.setType(to, c.was.sql)
	}
	c.convert = schema.NewConverter(from, to)
	// A source that turns bytes into text reads them as text. Only a merge spells them in base64.
	if s.change.Detail.KeepsValues && from.Kind.IsBinary() && to.Kind.IsText() {
		c.convert = func(v schema.Value) (schema.Value, bool) { return v, true }
	}
	keepsText := c.convert == nil && (from.Alike(to) || from.Kind.IsNumber() && !c.was.sql.isText())
	takesAnyText := to.Kind.IsText() && c.was.sql.length == unlimited
	// A char column that jetcdc has made does not stay for a VARCHAR, whose spaces at the end it would lose.
	endsPadding := c.was.sql.kind == sqlChar && to.Kind != schema.Char && !s.plan.table.record.State.Adopted
	if keepsText && !endsPadding && (takesAnyText || c.was.sql.held().Covers(to)) {
		sql = c.was.sql
	}
	c.isConverted = !keepsText || sql != c.was.sql && !s.sink.altersInPlace(c.was.sql, sql)
	return c.setType(to, sql)
}

func (c *shapedColumn) setType(stored schema.Type, sql sqlType) (err error) {
	c.column, err = newColumn(c.name, stored, sql)
	return err
}
