package format

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"github.com/shopspring/decimal"

	"github.com/jetcdc/jetcdc/schema"
)

// connectSchema is a schema as Kafka Connect's JSON converter writes it. Its defaults are not read: null stays NULL.
type connectSchema struct {
	Type       string                     `json:"type"`
	Name       string                     `json:"name"`
	Field      string                     `json:"field"`
	Parameters map[string]json.RawMessage `json:"parameters"`
	Fields     []connectSchema            `json:"fields"`
}

func parseConnectKey(_ *parser, text []byte) (declarations, error) {
	var key connectSchema
	if err := json.Unmarshal(text, &key); err != nil {
		return nil, fmt.Errorf(`its "schema" is not Kafka Connect's (%w)`, err)
	}
	return key.addFields(declarations{}), nil
}

func parseConnectEnvelope(_ *parser, text []byte) (declarations, error) {
	var whole connectSchema
	if err := json.Unmarshal(text, &whole); err != nil {
		return nil, fmt.Errorf(`its "schema" is not Kafka Connect's (%w)`, err)
	}
	fields := declarations{}
	for _, part := range whole.Fields {
		if part.Field == "before" || part.Field == "after" {
			part.addFields(fields)
		}
	}
	return fields, nil
}

func (s *connectSchema) addFields(to declarations) declarations {
	for i := range s.Fields {
		to[s.Fields[i].Field] = s.Fields[i].declaration()
	}
	return to
}

var connectTypes = map[string]*declaration{
	"boolean": ofKind(schema.Boolean, 0),
	"int8":    ofKind(schema.TinyInt, 0).or(anyNumber),
	"int16":   ofKind(schema.SmallInt, 0).or(anyNumber),
	"int32":   ofKind(schema.Int, 0).or(anyNumber),
	"int64":   ofKind(schema.BigInt, 0).or(anyNumber),
	"float":   ofKind(schema.Float, 0),
	"float32": ofKind(schema.Float, 0),
	"double":  ofKind(schema.Double, 0),
	"float64": ofKind(schema.Double, 0),
	"bytes":   asWritten(schema.Bytes),
}

var logicalTypes = map[string]*declaration{
	"org.apache.kafka.connect.data.Date":      days(),
	"org.apache.kafka.connect.data.Time":      sinceMidnight(3),
	"org.apache.kafka.connect.data.Timestamp": sinceEpoch(3),
	"io.debezium.time.Date":                   days(),
	"io.debezium.time.Time":                   sinceMidnight(3),
	"io.debezium.time.MicroTime":              sinceMidnight(6),
	"io.debezium.time.NanoTime":               sinceMidnight(9),
	"io.debezium.time.Timestamp":              sinceEpoch(3),
	"io.debezium.time.MicroTimestamp":         sinceEpoch(6),
	"io.debezium.time.NanoTimestamp":          sinceEpoch(9),
	"io.debezium.time.ZonedTimestamp":         ofKind(schema.TimestampLTZ, 6),
	"io.debezium.time.IsoDate":                inUTC(schema.Date, 0),
	"io.debezium.time.IsoTime":                inUTC(schema.Time, 6),
	"io.debezium.time.IsoTimestamp":           inUTC(schema.Timestamp, 6),
	"io.debezium.data.VariableScaleDecimal":   {read: readVariableScale},
}

func (s *connectSchema) declaration() *declaration {
	if s.Name == "org.apache.kafka.connect.data.Decimal" {
		return connectDecimal(s.parameter("connect.decimal.precision", schema.MaxDigits), s.parameter("scale", 0))
	}
	if logical := logicalTypes[s.Name]; logical != nil {
		return logical
	}
	if plain := connectTypes[s.Type]; plain != nil {
		return plain
	}
	return anyText
}

func (s *connectSchema) parameter(name string, fallback int) int {
	if n, err := strconv.Atoi(strings.Trim(string(s.Parameters[name]), `"`)); err == nil {
		return n
	}
	return fallback
}

// counted declares a type whose values are whole numbers, or text as Flink writes it.
func counted(t schema.Type, convert func(n int64) (schema.Value, bool)) *declaration {
	return &declaration{typ: t, read: func(c *cell) (ok bool) {
		if c.kind != jx.Number {
			c.value, ok = parseCell(&t, c)
		} else if n, whole := wholeNumber(c.text); whole {
			c.value, ok = convert(n)
		}
		return ok
	}}
}

func days() *declaration {
	return counted(schema.Type{Kind: schema.Date}, func(n int64) (schema.Value, bool) { return schema.IntValue(n), schema.Int.Holds(n) })
}

func sinceEpoch(digits int) *declaration {
	perSecond := int64(math.Pow10(digits))
	return counted(schema.Type{Kind: schema.Timestamp, Precision: digits}, func(n int64) (schema.Value, bool) {
		const furthest = math.MaxInt64 / 1_000_000 // seconds that every sink can count in microseconds
		seconds := n / perSecond
		return schema.InstantValue(time.Unix(seconds, n%perSecond*(1e9/perSecond))), -furthest < seconds && seconds < furthest
	})
}

// sinceMidnight makes text of a MySQL TIME outside one day.
func sinceMidnight(digits int) *declaration {
	perSecond := int64(math.Pow10(digits))
	withinDay := counted(schema.Type{Kind: schema.Time, Precision: digits}, func(n int64) (schema.Value, bool) {
		return schema.IntValue(n * (1e9 / perSecond)), n >= 0 && n/perSecond < 24*60*60
	})
	return withinDay.or(counted(schema.String, func(n int64) (schema.Value, bool) {
		sign, size := "", uint64(n)
		if n < 0 {
			sign, size = "-", -size
		}
		seconds, fraction := size/uint64(perSecond), size%uint64(perSecond)
		text := fmt.Sprintf("%s%02d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60)
		if fraction > 0 {
			text += fmt.Sprintf(".%0*d", digits, fraction)
		}
		return schema.TextValue(text), true
	}))
}

// inUTC declares a type without a zone whose text ends in a Z all the same.
func inUTC(kind schema.Kind, precision int) *declaration {
	t := schema.Type{Kind: kind, Precision: precision}
	return &declaration{typ: t, read: func(c *cell) bool {
		var err error
		c.value, err = schema.Parse(t, strings.TrimSuffix(string(c.text), "Z"))
		return err == nil
	}}
}

// connectDecimal reads a number, or its unscaled value in base64. One of more than 38 digits becomes text.
func connectDecimal(precision, scale int) *declaration {
	exact := &declaration{read: func(c *cell) bool {
		if c.kind == jx.String {
			unscaled, err := base64.StdEncoding.DecodeString(string(c.text))
			return err == nil && readUnscaled(c, unscaled, scale)
		}
		return anyNumber.read(c)
	}}
	if precision > schema.MaxDigits || scale > schema.MaxDigits {
		return &declaration{typ: schema.String, read: func(c *cell) bool {
			ok := exact.read(c)
			c.typed, c.value = &schema.String, schema.BytesValue(c.text)
			return ok
		}}
	}
	if precision < 1 || scale < 0 || scale > precision {
		return exact
	}
	t := schema.DecimalOf(precision, scale)
	return &declaration{typ: t, otherwise: exact, read: func(c *cell) (ok bool) {
		if c.kind != jx.String {
			c.value, ok = parseCell(&t, c)
			return ok
		}
		var room [24]byte
		unscaled, err := base64.StdEncoding.AppendDecode(room[:0], c.text)
		switch {
		case err != nil || len(unscaled) == 0:
		case len(unscaled) < 8:
			n := int64(int8(unscaled[0]))
			for _, b := range unscaled[1:] {
				n = n<<8 | int64(b)
			}
			c.value, ok = schema.IntValue(n), hasDigits(n, precision)
		case len(unscaled) <= 16:
			c.value, ok = schema.DecimalValue(twosComplement(unscaled, scale), t)
		}
		return ok
	}}
}

func twosComplement(unscaled []byte, scale int) decimal.Decimal {
	n := new(big.Int).SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	return decimal.NewFromBigInt(n, int32(-scale))
}

// readUnscaled makes the cell a number, of the type that its digits need.
func readUnscaled(c *cell, unscaled []byte, scale int) bool {
	const mostInPostgreSQL = 131072 + 16383
	if len(unscaled) == 0 || len(unscaled) > mostInPostgreSQL/2 || scale > mostInPostgreSQL || scale < -mostInPostgreSQL {
		return false
	}
	c.kind, c.text = jx.Number, []byte(twosComplement(unscaled, scale).StringFixed(int32(max(scale, 0))))
	return anyNumber.read(c)
}

func readVariableScale(c *cell) bool {
	var number struct {
		Scale int    `json:"scale"`
		Value []byte `json:"value"`
	}
	return c.kind == jx.Object && json.Unmarshal(c.text, &number) == nil && readUnscaled(c, number.Value, number.Scale)
}
