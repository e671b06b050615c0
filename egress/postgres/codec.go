package postgres

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// column is a column of a sink table.
type column struct {
	name string
	sql  sqlType
	// stored is the type that the pipeline knows its values by. It and the codec are zero in a column of the user's own.
	stored schema.Type
	codec
}

// codec turns values that are not NULL into the server's text, and back. encode refuses a value that the server would
// refuse, cut or round, so what decode gets back is the same value.
type codec struct {
	encode func(out []byte, v schema.Value) ([]byte, error)
	decode func(text []byte) (schema.Value, error)
}

// errTooNarrow is for a value that a wider column would hold.
var errTooNarrow = errors.New("the column is too narrow for it")

// newColumn fails if the server's type is of another sort than the stored one.
func newColumn(name string, stored schema.Type, sql sqlType) (column, error) {
	coder, isFit := newCodec(stored, sql)
	if !isFit {
		return column{}, fmt.Errorf("its column %s is %s, which does not hold %s", schema.Quote(name), sql, stored)
	}
	return column{name: name, sql: sql, stored: stored, codec: coder}, nil
}

func quotedNames(columns []column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = pgclient.Name(c.name)
	}
	return names
}

// explain gives a failure of encode its place and remedy.
func (c *column) explain(v schema.Value, err error) error {
	if errors.Is(err, errTooNarrow) {
		return fmt.Errorf("the value %s does not fit column %s, which is %s in the sink; widen that column, and run again",
			schema.Excerpt(schema.Format(c.stored, v)), schema.Quote(c.name), c.sql)
	}
	return fmt.Errorf("column %s: %w", schema.Quote(c.name), err)
}

// value decodes a cell, which is nil for NULL.
func (c *column) value(cell []byte) (schema.Value, error) {
	if cell == nil {
		return schema.Null, nil
	}
	v, err := c.decode(cell)
	if err != nil {
		return v, fmt.Errorf("column %s holds %s, which is no %s; correct that row in the sink", schema.Quote(c.name), schema.Excerpt(string(cell)), c.stored)
	}
	return v, nil
}

func newCodec(stored schema.Type, sql sqlType) (coder codec, isFit bool) {
	isJSON := sql.kind == sqlJSON || sql.kind == sqlJSONB
	switch {
	case sql.isArray:
		if stored.Kind != schema.Array {
			return codec{}, false
		}
		element, isFit := newCodec(stored.Fields[0].Type, sql.element())
		return arrayCodec(element), isFit && sql.kind != sqlJSONB
	case sql.isText():
		return textCodec(stored, sql), true
	case isJSON:
		return textCodec(stored, sql), stored.Kind.IsText() || stored.Kind == schema.Variant || stored.Kind.IsNested() && sql.kind == sqlJSON
	case sql.isEnum, sql.kind == sqlUUID:
		return textCodec(stored, sql), stored.Kind.IsText()
	default:
		return scalarCodec(stored, sql)
	}
}

// scalarCodec is for numbers, bytes and times.
func scalarCodec(stored schema.Type, sql sqlType) (coder codec, isFit bool) {
	held := sql.held()
	isExact := func(kind schema.Kind) bool {
		return kind == schema.Boolean || kind.IsInteger() || kind == schema.Decimal
	}
	switch {
	case isExact(stored.Kind) && isExact(held.Kind):
	case stored.Kind.IsFloating() && held.Kind.IsFloating():
	case stored.Kind.IsBinary() && held.Kind.IsBinary():
	case stored.Kind.IsTimestamp() && held.Kind.IsTimestamp() && stored.Kind != schema.TimestampTZ:
	case stored.Kind == held.Kind:
	default:
		return codec{}, false
	}
	if held.Kind == schema.Decimal {
		held = decimalWithin(sql, stored)
	}

	convert, convertBack := schema.NewConverter(stored, held), schema.NewConverter(held, stored)
	coder.encode = func(out []byte, v schema.Value) ([]byte, error) {
		if convert != nil {
			narrow, fits := convert(v)
			if !fits || held.Kind.IsFloating() && !narrow.Identical(v) {
				return out, errTooNarrow
			}
			v = narrow
		}
		if sql.holdsMillis && checkMillis(v) != nil {
			return out, errFinerThanMillis
		}
		return appendScalar(out, &held, v)
	}
	coder.decode = func(text []byte) (schema.Value, error) {
		v, err := parseScalar(held, string(text))
		if err != nil || convertBack == nil {
			return v, err
		}
		if v, fits := convertBack(v); fits {
			return v, nil
		}
		return schema.Null, errTooNarrow
	}
	return coder, true
}

// decimalWithin returns the values of a stored type that a numeric column holds. The column may have more digits than a decimal.
func decimalWithin(sql sqlType, stored schema.Type) schema.Type {
	whole, scale := stored.Precision-stored.Scale, stored.Scale
	if stored.Kind != schema.Decimal {
		whole = schema.BigInt.Digits()
	}
	if sql.length != unlimited {
		whole = min(whole, sql.length-sql.scale)
		scale = min(scale, sql.scale)
	}
	return schema.DecimalOf(max(whole+scale, 0), scale)
}

// textCodec spells a nested value as JSON, and any other as schema.Format does.
func textCodec(stored schema.Type, sql sqlType) codec {
	encode := func(out []byte, v schema.Value) ([]byte, error) {
		start := len(out)
		if stored.Kind.IsNested() {
			if err := checkValue(&stored, v); err != nil {
				return out, err
			}
			out = event.AppendJSONValue(out, &stored, v)
		} else {
			out = schema.AppendFormat(out, &stored, v)
		}
		// The spaces at the end of a CHAR are padding on both sides.
		if stored.Kind == schema.Char && sql.kind == sqlChar {
			out = out[:start+len(bytes.TrimRight(out[start:], " "))]
		}
		return out, sql.checkText(out[start:])
	}
	decode := func(text []byte) (schema.Value, error) {
		if sql.kind == sqlChar {
			text = bytes.TrimRight(text, " ")
		}
		if stored.Kind.IsNested() {
			return event.ParseJSONValue(&stored, bytes.Clone(text))
		}
		return schema.Parse(stored, string(text))
	}
	return codec{encode, decode}
}

// checkText refuses a text that would not come back as it is. The server drops spaces at the end without an error, from
// any char and from a varchar that is too short.
func (t sqlType) checkText(text []byte) error {
	if err := checkText(schema.BytesValue(text).Text()); err != nil {
		return err
	}
	switch {
	case t.length != unlimited && len(text) > t.length && utf8.RuneCount(text) > t.length:
		return errTooNarrow
	case t.kind == sqlChar && bytes.HasSuffix(text, []byte(" ")):
		return errors.New("a text ends in a space, which a char column loses; change the column to text")
	case t.kind == sqlUUID && !isPlainUUID(string(text)):
		return errors.New("a text is not a UUID in lower case with hyphens, so a uuid column would change it; change the column to text")
	case (t.kind == sqlJSON || t.kind == sqlJSONB) && !json.Valid(text):
		return errors.New("a text is not JSON; change the column to text")
	case t.kind == sqlJSONB:
		_, err := canonicalJSON(text)
		return err
	default:
		return nil
	}
}

func isPlainUUID(text string) bool {
	const plainLength = 36
	return len(text) == plainLength && uuid.Validate(text) == nil && strings.ToLower(text) == text
}
