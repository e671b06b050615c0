package kafka

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/jetcdc/jetcdc/internal/debezium"
	"github.com/jetcdc/jetcdc/schema"
)

// connectSchema is a Kafka Connect schema as its JsonConverter writes one. It never has a default, which
// JsonConverter would read in place of NULL.
type connectSchema struct {
	Type       string             `json:"type"`
	Fields     []connectSchema    `json:"fields,omitempty"`
	Items      *connectSchema     `json:"items,omitempty"`
	Keys       *connectSchema     `json:"keys,omitempty"`
	Values     *connectSchema     `json:"values,omitempty"`
	Optional   bool               `json:"optional"`
	Name       string             `json:"name,omitempty"`
	Version    int                `json:"version,omitempty"`
	Doc        string             `json:"doc,omitempty"`
	Parameters *decimalParameters `json:"parameters,omitempty"`
	Field      string             `json:"field,omitempty"`
}

type decimalParameters struct {
	Scale     string `json:"scale"`
	Precision string `json:"connect.decimal.precision"`
}

var connectTypes = [...]connectSchema{
	schema.Boolean: {Type: "boolean"}, schema.TinyInt: {Type: "int16"}, schema.SmallInt: {Type: "int16"}, schema.Int: {Type: "int32"},
	schema.BigInt: {Type: "int64"}, schema.Float: {Type: "float"}, schema.Double: {Type: "double"},
	schema.Char: {Type: "string"}, schema.VarChar: {Type: "string"}, schema.Binary: {Type: "bytes"}, schema.VarBinary: {Type: "bytes"},
	schema.Array: {Type: "array"}, schema.Map: {Type: "map"}, schema.Row: {Type: "struct"},
	schema.Decimal:      {Type: "bytes", Name: debezium.Decimal, Version: 1},
	schema.Date:         {Type: "int32", Name: debezium.Date, Version: 1},
	schema.Time:         {Type: "int64", Version: 1},
	schema.Timestamp:    {Type: "int64", Version: 1},
	schema.TimestampLTZ: {Type: "string", Name: debezium.ZonedTimestamp, Version: 1},
	schema.TimestampTZ:  {Type: "string", Name: debezium.ZonedTimestamp, Version: 1},
	schema.Variant:      {Type: "string", Name: debezium.JSON, Version: 1},
}

func connectTypeOf(t *schema.Type) *connectSchema { return &connectTypes[t.Kind] }

var (
	timeNames      = map[time.Duration]string{time.Microsecond: debezium.MicroTime, time.Nanosecond: debezium.NanoTime}
	timestampNames = map[time.Duration]string{time.Millisecond: debezium.Timestamp, time.Microsecond: debezium.MicroTimestamp, time.Nanosecond: debezium.NanoTimestamp}
)

// unitOf is what a TIME or TIMESTAMP is counted in.
func unitOf(t *schema.Type) time.Duration {
	switch {
	case t.Precision > 6:
		return time.Nanosecond
	case t.Precision > 3 || t.Kind == schema.Time:
		return time.Microsecond
	default:
		return time.Millisecond
	}
}

func describeType(t *schema.Type, field string) connectSchema {
	described := *connectTypeOf(t)
	described.Field = field
	described.Optional = true
	switch t.Kind {
	case schema.Decimal:
		described.Parameters = &decimalParameters{Scale: strconv.Itoa(t.Scale), Precision: strconv.Itoa(t.Precision)}
	case schema.Time:
		described.Name = timeNames[unitOf(t)]
	case schema.Timestamp:
		described.Name = timestampNames[unitOf(t)]
	case schema.Array:
		described.Items = new(describeType(t.ItemType(0), ""))
	case schema.Map:
		described.Keys = new(describeType(t.ItemType(0), ""))
		described.Values = new(describeType(t.ItemType(1), ""))
		described.Keys.Optional = described.Keys.Type != "string"
	case schema.Row:
		for i, part := range t.Fields {
			described.Fields = append(described.Fields, describeType(t.ItemType(i), part.Name))
		}
	}
	return described
}

// describeEnvelope requires only the key's columns: any other may be absent from an image that carries only the key.
func describeEnvelope(table *schema.Table, source []idPart) connectSchema {
	before := connectSchema{Type: "struct", Optional: true, Name: table.ID.String() + ".Value", Field: "before"}
	for _, column := range table.Columns {
		described := describeType(&column.Type, column.Name)
		described.Optional = !table.IsKey(column.Name)
		described.Doc = column.Comment
		before.Fields = append(before.Fields, described)
	}
	after, origin := before, connectSchema{Type: "struct", Field: "source"}
	after.Field = "after"
	for _, part := range source {
		origin.Fields = append(origin.Fields, describeType(&schema.String, part.name))
	}
	return connectSchema{Type: "struct", Name: table.ID.String() + ".Envelope", Fields: []connectSchema{before, after, {Type: "string", Field: "op"}, origin}}
}

// logical writes a value of one of the types that have a name in the schema.
func (e *encoder) logical(t *schema.Type, v schema.Value) {
	switch t.Kind {
	case schema.Decimal:
		e.unscaled(v)
	case schema.Date:
		e.Int64(v.Int())
	case schema.Time:
		e.count(t, v, 0, v.Int())
	case schema.Timestamp:
		seconds, nanos, _ := v.Unix()
		e.count(t, v, seconds, nanos)
	case schema.Variant:
		e.text(v.Text())
	default:
		e.Buf = append(appendMoment(append(e.Buf, '"'), t.Kind, v, isoTimestamps), '"')
	}
}

// unscaled writes the fewest bytes of two's complement that keep the sign.
func (e *encoder) unscaled(v schema.Value) {
	var room [16]byte
	high, low := v.Int128()
	digits := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(room[:0], uint64(high)), low)
	for len(digits) > 1 && int8(digits[0]) == int8(digits[1])>>7 {
		digits = digits[1:]
	}
	e.base64(digits)
}

func (e *encoder) count(t *schema.Type, v schema.Value, seconds, nanos int64) {
	unit := int64(unitOf(t))
	perSecond := int64(time.Second) / unit
	whole := seconds * perSecond
	count := whole + nanos/unit
	if nanos%unit != 0 || whole/perSecond != seconds || count < whole {
		e.fail(fmt.Errorf("%s does not fit %s; cast the column to another precision in a transform rule, or turn debezium-json.include-schema.enabled off",
			schema.Format(*t, v), describeType(t, "").Name))
	}
	e.Int64(count)
}
