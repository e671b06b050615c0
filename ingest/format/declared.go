package format

import (
	"fmt"

	"github.com/go-faster/jx"

	"github.com/jetcdc/jetcdc/schema"
)

// declaration is the type that a message gives a field.
type declaration struct {
	// typ has no Kind for a number whose digits each value decides.
	typ schema.Type
	// read gives a cell that is not null its value. It may set another type too.
	read func(c *cell) bool
	// otherwise takes the values that the source's column can hold and typ cannot.
	otherwise *declaration
}

type declarations map[string]*declaration

// asWritten declares a type whose values are spelled as schema.Parse reads them, in a string or not.
func asWritten(t schema.Type) *declaration {
	return &declaration{typ: t, read: func(c *cell) (ok bool) {
		c.value, ok = parseCell(&t, c)
		return ok
	}}
}

func ofKind(kind schema.Kind, precision int) *declaration {
	return asWritten(schema.Type{Kind: kind, Precision: precision})
}

func (d *declaration) or(otherwise *declaration) *declaration {
	d.otherwise = otherwise
	return d
}

var (
	anyText   = asWritten(schema.String)
	anyNumber = &declaration{read: func(c *cell) (ok bool) {
		exact, isNumber := exactType(c.text)
		c.typed = &exact
		c.value, ok = parseCell(c.typed, c)
		return ok && isNumber
	}}
)

// declare gives the cells of rows their types and values. text is the part of the message that parse reads.
func (p *parser) declare(text []byte, parse func(*parser, []byte) (declarations, error), prefix string, rows ...[]cell) (err error) {
	const mostCached = 4096
	fields, known := p.declared[string(text)]
	if !known {
		if fields, err = parse(p, text); err != nil {
			return err
		}
		if len(p.declared) >= mostCached {
			clear(p.declared)
		}
		p.declared[string(text)] = fields
	}
	for _, row := range rows {
		for i := range row {
			c := &row[i]
			if d := fields[string(c.name[min(len(prefix), len(c.name)):])]; d != nil && !d.apply(c) {
				return fmt.Errorf("the value %s of %s is not of the type that the message gives it", schema.Excerpt(string(c.text)), schema.Quote(string(c.name)))
			}
		}
	}
	return nil
}

func (d *declaration) apply(c *cell) bool {
	for ; d != nil; d = d.otherwise {
		if c.typed = nil; d.typ.Kind != 0 {
			c.typed = &d.typ
		}
		if c.kind == jx.Null || d.read(c) {
			return true
		}
	}
	return false
}
