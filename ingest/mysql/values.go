package mysql

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"time"

	"github.com/shopspring/decimal"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/geometry"
	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// cell is a value that is not NULL, as a query or the binlog gives it. Both go through one decoder, so they agree.
type cell struct {
	number int64
	float  float64
	bytes  []byte
	// logged tells the binlog's form of a value from a query's, where they differ.
	logged bool
	// absent says that the binlog has left the column out.
	absent bool
}

type decoder func(cell) (schema.Value, error)

// These mark values that MySQL stores but the type that it maps to cannot hold.
var (
	errNoSuchDate  = errors.New("the date does not exist")
	errNoTimeOfDay = errors.New("the time is not within one day")
	errNoBoolean   = errors.New("the number is neither 0 nor 1")
)

func (o typeOptions) decoderOf(c mysqlddl.Column, t schema.Type, decodeText textDecoder) decoder {
	isInteger := c.IsInteger()
	switch {
	case c.Type == "bit":
		return bitDecoder(t)
	case t.Kind == schema.Boolean:
		return decodeBoolean
	case isInteger && c.Unsigned:
		mask := ^uint64(0) >> (64 - c.IntegerBits())
		return func(v cell) (schema.Value, error) { return schema.Int128Value(0, uint64(v.number)&mask), nil }
	case isInteger, c.Type == "year":
		return func(v cell) (schema.Value, error) { return schema.IntValue(v.number), nil }
	case c.Type == "float" && c.Length > 0:
		// FLOAT(m,d) is a DOUBLE here, with the digits that MySQL shows.
		return func(v cell) (schema.Value, error) {
			return schema.Parse(t, strconv.FormatFloat(v.float, 'f', c.Scale, 64))
		}
	case t.Kind.IsFloating():
		return func(v cell) (schema.Value, error) { return schema.FloatValue(v.float), nil }
	case c.Type == "decimal":
		return decimalDecoder(c, t)
	case c.Widened && c.Type == "time":
		return decodeSpan
	case c.Widened:
		return dateSpeller(c.Type != "date")
	case c.Type == "geometry":
		return decodeGeometry
	case c.Type == "vector":
		return decodeVector
	case c.Type == "uuid", c.Type == "inet4", c.Type == "inet6":
		return addressDecoder(c.Type)
	case t.Kind == schema.Time:
		return decodeTime
	case t.Kind == schema.Date || t.Kind.IsTimestamp():
		return dateDecoder(t.Kind)
	case c.Type == "json":
		return func(v cell) (schema.Value, error) { return decodeUTF8(normalJSON(v.bytes, o.CompactJSON)) }
	case c.Type == "enum", c.Type == "set":
		return labelDecoder(c, decodeText)
	case c.HasCharset():
		return func(v cell) (schema.Value, error) { return decodeText(v.bytes) }
	case c.Type == "binary":
		// The binlog leaves out trailing zero bytes.
		return func(v cell) (schema.Value, error) {
			padded := make([]byte, max(c.Length, len(v.bytes)))
			copy(padded, v.bytes)
			return schema.BytesValue(padded), nil
		}
	default:
		return func(v cell) (schema.Value, error) { return schema.BytesValue(v.bytes), nil }
	}
}

func decodeBoolean(v cell) (schema.Value, error) {
	if v.number != 0 && v.number != 1 {
		return schema.Null, errNoBoolean
	}
	return schema.IntValue(v.number), nil
}

func bitDecoder(t schema.Type) decoder {
	return func(v cell) (schema.Value, error) {
		for _, b := range v.bytes {
			v.number = v.number<<8 | int64(b)
		}
		if t.Kind == schema.Boolean {
			return schema.BoolValue(v.number != 0), nil
		}
		return schema.BytesValue(binary.BigEndian.AppendUint64(nil, uint64(v.number))[8-t.Precision:]), nil
	}
}

// decimalDecoder drops the zeros of ZEROFILL, which only a query has.
func decimalDecoder(c mysqlddl.Column, t schema.Type) decoder {
	const digitsInInt64 = 18
	return func(v cell) (schema.Value, error) {
		whole, fraction, _ := bytes.Cut(v.bytes, []byte("."))
		if t.Kind == schema.Decimal && len(fraction) == c.Scale && len(v.bytes) <= digitsInInt64 {
			var room [digitsInInt64]byte
			unscaled, err := strconv.ParseInt(string(append(append(room[:0], whole...), fraction...)), 10, 64)
			return schema.IntValue(unscaled), err
		}
		if t.Kind == schema.Decimal {
			return schema.Parse(t, string(v.bytes))
		}
		number, err := decimal.NewFromString(string(v.bytes))
		return schema.TextValue(number.StringFixed(int32(c.Scale))), err
	}
}

// numbersIn reads up to six numbers between any other characters, and the nanoseconds after a point.
func numbersIn(text []byte) (numbers [6]int, nanos int) {
	text, fraction, _ := bytes.Cut(text, []byte("."))
	i := 0
	for _, c := range text {
		if c < '0' || c > '9' {
			i = min(i+1, len(numbers)-1)
		} else {
			numbers[i] = numbers[i]*10 + int(c-'0')
		}
	}
	for place := range 9 {
		nanos *= 10
		if place < len(fraction) {
			nanos += int(fraction[place] - '0')
		}
	}
	return numbers, nanos
}

func decodeTime(v cell) (schema.Value, error) {
	n, nanos := numbersIn(v.bytes)
	if n[0] > 23 || bytes.HasPrefix(v.bytes, []byte("-")) {
		return schema.Null, errNoTimeOfDay
	}
	return schema.IntValue(int64(n[0]*3600+n[1]*60+n[2])*1e9 + int64(nanos)), nil
}

// appendClock spells hours, minutes, seconds and nanoseconds as the sink does when it turns a time into text, so
// that a widened column's old rows and new ones agree.
func appendClock(text []byte, clock []int, nanos int) []byte {
	withinHour := schema.Format(schema.Type{Kind: schema.Time}, schema.IntValue(int64(clock[1]*60+clock[2])*1e9+int64(nanos)))
	return append(fmt.Appendf(text, "%02d", clock[0]), withinHour[len("00"):]...)
}

func decodeSpan(v cell) (schema.Value, error) {
	var text []byte
	digits, negative := bytes.CutPrefix(v.bytes, []byte("-"))
	if negative {
		text = append(text, '-')
	}
	n, nanos := numbersIn(digits)
	return schema.BytesValue(appendClock(text, n[:], nanos)), nil
}

func dateSpeller(withClock bool) decoder {
	return func(v cell) (schema.Value, error) {
		n, nanos := numbersIn(v.bytes)
		text := fmt.Appendf(nil, "%04d-%02d-%02d", n[0], n[1], n[2])
		if withClock {
			text = appendClock(append(text, 'T'), n[3:], nanos)
		}
		return schema.BytesValue(text), nil
	}
}

func dateDecoder(kind schema.Kind) decoder {
	return func(v cell) (schema.Value, error) {
		n, nanos := numbersIn(v.bytes)
		at := time.Date(n[0], time.Month(n[1]), n[2], n[3], n[4], n[5], nanos, time.UTC)
		switch {
		case n[0] == 0 || n[1] == 0 || at.Day() != n[2]:
			return schema.Null, errNoSuchDate
		case kind == schema.Date:
			return schema.DateValue(at), nil
		default:
			return schema.InstantValue(at), nil
		}
	}
}

func labelDecoder(c mysqlddl.Column, decodeText textDecoder) decoder {
	return func(v cell) (schema.Value, error) {
		switch bits := uint64(v.number); {
		case !v.logged:
			return decodeText(v.bytes)
		case bits == 0:
			return schema.TextValue(""), nil
		case c.Type == "enum" && bits <= uint64(len(c.Labels)):
			return schema.TextValue(c.Labels[bits-1]), nil
		case c.Type == "set" && bits>>len(c.Labels) == 0:
			var members []byte
			for i, label := range c.Labels {
				if bits&(1<<i) == 0 {
					continue
				}
				if len(members) > 0 { // as in the server, no comma follows an empty first label
					members = append(members, ',')
				}
				members = append(members, label...)
			}
			return schema.BytesValue(members), nil
		default:
			return schema.Null, fmt.Errorf("the value %d has no label, so the column was changed without a trace in the binlog", bits)
		}
	}
}

// addressDecoder reads MariaDB's UUID, INET4 and INET6, which a query gives as text and the binlog as bytes.
func addressDecoder(kind string) decoder {
	return func(v cell) (schema.Value, error) {
		var whole [16]byte
		copy(whole[:], v.bytes)
		address := netip.AddrFrom16(whole)
		switch {
		case !v.logged && kind == "inet6":
			var err error
			if address, err = netip.ParseAddr(string(v.bytes)); err != nil {
				return schema.Null, err
			}
		case !v.logged:
			return schema.BytesValue(v.bytes), nil
		case kind == "uuid":
			return schema.BytesValue(fmt.Appendf(nil, "%x-%x-%x-%x-%x", whole[:4], whole[4:6], whole[6:8], whole[8:10], whole[10:])), nil
		case kind == "inet4":
			address = netip.AddrFrom4([4]byte(whole[:]))
		}
		return schema.TextValue(address.String()), nil
	}
}

func decodeVector(v cell) (schema.Value, error) {
	items := make([]schema.Value, len(v.bytes)/4)
	for i := range items {
		items[i] = schema.FloatValue(float64(math.Float32frombits(binary.LittleEndian.Uint32(v.bytes[4*i:]))))
	}
	return schema.ItemsValue(items), nil
}

// decodeGeometry reads an SRID and then WKB.
func decodeGeometry(v cell) (schema.Value, error) {
	const sridSize = 4
	if len(v.bytes) < sridSize {
		return schema.TextValue(""), nil // what old rows get in a new NOT NULL column
	}
	text, err := geometry.GeoJSON(v.bytes[sridSize:], binary.LittleEndian.Uint32(v.bytes))
	if err != nil {
		return schema.Null, fmt.Errorf("%w; %w", err, tablecopy.ErrBadValue)
	}
	return schema.BytesValue(text), nil
}
