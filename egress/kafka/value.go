package kafka

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/schema"
)

const (
	sqlTimestamps, isoTimestamps           = "SQL", "ISO-8601"
	failNullKey, dropNullKey, spellNullKey = "FAIL", "DROP", "LITERAL"
)

// style is the options of one of Flink's JSON formats.
type style struct {
	format                   string
	timestamps               string
	plainDecimals, skipNulls bool
	nullKeyMode, nullKeyText string
	// connect says that values have the form that their Kafka Connect schema asks for.
	connect bool
}

func (s *style) options(format string) []option.Option {
	s.format = format
	return []option.Option{
		option.Choice(&s.timestamps, format+".timestamp-format.standard", sqlTimestamps, []string{sqlTimestamps, isoTimestamps}, "`SQL` puts a space before the time, and `ISO-8601` a `T`."),
		option.Bool(&s.plainDecimals, format+".encode.decimal-as-plain-number", "false", "`100.00` in place of `1E+2`."),
		option.Bool(&s.skipNulls, format+".encode.ignore-null-fields", "false", "Leaves out fields that are NULL."),
		option.Choice(&s.nullKeyMode, format+".map-null-key.mode", failNullKey, []string{failNullKey, dropNullKey, spellNullKey}, "`FAIL`, `DROP` or `LITERAL`, for a map's key that is NULL."),
		option.Text(&s.nullKeyText, format+".map-null-key.literal", "null", "That literal."),
	}
}

// encoder writes values as Flink's JSON format does. It keeps its first error and goes on.
type encoder struct {
	jx.Writer
	*style
	err error
}

func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// separate writes the comma that goes before all but the first part of an object or array.
func (e *encoder) separate() {
	if last := e.Buf[len(e.Buf)-1]; last != '{' && last != '[' {
		e.Buf = append(e.Buf, ',')
	}
}

func (e *encoder) value(t *schema.Type, v schema.Value) {
	switch {
	case v.IsNull():
		e.Null()
	case t.Kind.IsText():
		e.text(v.Text())
	case t.Kind.IsBinary():
		e.base64(v.Bytes())
	case t.Kind.IsFloating() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		e.Buf = append(schema.AppendFormat(append(e.Buf, '"'), t, v), '"')
	case t.Kind <= schema.Double:
		e.Buf = schema.AppendFormat(e.Buf, t, v)
	case t.Kind.IsNested():
		e.nested(t, v.Items())
	case e.connect:
		e.logical(t, v)
	case t.Kind == schema.Decimal:
		e.Buf = appendDecimal(e.Buf, v, t.Scale, e.plainDecimals)
	case t.Kind == schema.Variant:
		e.checkText(v.Text())
		e.RawStr(v.Text())
	default:
		e.Buf = append(appendMoment(append(e.Buf, '"'), t.Kind, v, e.timestamps), '"')
	}
}

func (e *encoder) text(text string) {
	e.checkText(text)
	e.Str(text)
}

func (e *encoder) checkText(text string) {
	if !utf8.ValidString(text) {
		e.fail(errors.New("its text is not UTF-8, which JSON cannot hold; leave the column out or encode it in a transform rule"))
	}
}

func (e *encoder) base64(data []byte) {
	e.Buf = append(base64.StdEncoding.AppendEncode(append(e.Buf, '"'), data), '"')
}

func appendMoment(out []byte, kind schema.Kind, v schema.Value, standard string) []byte {
	const clock = "15:04:05.999999999"
	switch kind {
	case schema.Date:
		return v.Date().AppendFormat(out, time.DateOnly)
	case schema.Time:
		return time.Unix(0, v.Int()).UTC().AppendFormat(out, clock)
	}
	at, layout := v.Time(), "2006-01-02 "+clock
	if standard == isoTimestamps {
		layout = "2006-01-02T" + clock
	}
	out = at.AppendFormat(out, layout)
	switch _, _, offset := v.Unix(); {
	case kind == schema.Timestamp:
		return out
	case offset%60 != 0:
		return at.AppendFormat(out, "Z07:00:00")
	default:
		return at.AppendFormat(out, "Z07:00")
	}
}

func (e *encoder) nested(t *schema.Type, items []schema.Value) {
	switch {
	case t.Kind == schema.Array:
		e.list(t, items)
	case t.Kind == schema.Map && e.connect && connectTypeOf(t.ItemType(0)).Type != "string":
		e.ArrStart()
		for i := 0; i < len(items); i += 2 {
			e.separate()
			e.list(t, items[i:i+2])
		}
		e.ArrEnd()
	case t.Kind == schema.Map:
		e.ObjStart()
		for i := 0; i < len(items); i += 2 {
			if !items[i].IsNull() || e.nullKeyMode != dropNullKey {
				e.separate()
				e.mapKey(t.ItemType(0), items[i])
				e.Buf = append(e.Buf, ':')
				e.value(t.ItemType(1), items[i+1])
			}
		}
		e.ObjEnd()
	default:
		e.ObjStart()
		for i, item := range items {
			if !item.IsNull() || !e.skipNulls {
				e.separate()
				e.FieldStart(t.Fields[i].Name)
				e.value(t.ItemType(i), item)
			}
		}
		e.ObjEnd()
	}
}

func (e *encoder) list(t *schema.Type, items []schema.Value) {
	e.ArrStart()
	for i, item := range items {
		e.separate()
		e.value(t.ItemType(i), item)
	}
	e.ArrEnd()
}

// mapKey writes a key as a string that holds its JSON, unless that is a string already.
func (e *encoder) mapKey(t *schema.Type, key schema.Value) {
	if key.IsNull() {
		if e.nullKeyMode == failNullKey {
			e.fail(fmt.Errorf("a map has the key NULL; set %s.map-null-key.mode to DROP or LITERAL", e.format))
		}
		e.Str(e.nullKeyText)
		return
	}
	start := len(e.Buf)
	e.value(t, key)
	if e.Buf[start] != '"' || t.Kind == schema.Variant && !e.connect {
		spelled := string(e.Buf[start:])
		e.Buf = e.Buf[:start]
		e.Str(spelled)
	}
}
