package mysql

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"
	"golang.org/x/text/encoding/charmap"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
)

// cell is a value that is not NULL, as a query or the binlog gives it. Both go through one decoder, so they agree.
type cell struct {
	number int64
	float  float64
	bytes  []byte
	// isNumber tells the binlog's form of BIT, ENUM and SET from a query's.
	isNumber bool
}

type decoder func(cell) (schema.Value, error)

// errNoSuchDate marks a zero or impossible date.
var errNoSuchDate = errors.New("the date does not exist")

func (o typeOptions) decoderOf(c ddl.Column, t schema.Type) decoder {
	integer, isInteger := integerTypes[c.Type]
	switch {
	case c.Type == "bit":
		return bitDecoder(t)
	case t.Kind == schema.Boolean:
		return decodeBoolean
	case isInteger && c.Unsigned:
		mask := ^uint64(0) >> (64 - integer.bits)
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
	case t.Kind == schema.Time:
		return decodeTime
	case t.Kind == schema.Date || t.Kind.IsTimestamp():
		return dateDecoder(t.Kind)
	case c.Type == "json":
		return func(v cell) (schema.Value, error) { return decodeUTF8(normalJSON(v.bytes, o.CompactJSON)) }
	case c.Type == "enum", c.Type == "set":
		return labelDecoder(c)
	case c.HasCharset():
		decodeText := textDecoders[c.Charset]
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
		return schema.Null, fmt.Errorf("the TINYINT(1) holds %d, which is no BOOLEAN; set treat-tinyint1-as-boolean.enabled to false, and run jetcdc reset", v.number)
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
func decimalDecoder(c ddl.Column, t schema.Type) decoder {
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
		if nanos *= 10; place < len(fraction) {
			nanos += int(fraction[place] - '0')
		}
	}
	return numbers, nanos
}

func decodeTime(v cell) (schema.Value, error) {
	n, nanos := numbersIn(v.bytes)
	if n[0] > 23 || bytes.HasPrefix(v.bytes, []byte("-")) {
		return schema.Null, fmt.Errorf("the TIME %s is not a time of day; leave the table out with tables.exclude, or change the value or the column's type and run jetcdc reset", v.bytes)
	}
	return schema.IntValue(int64(n[0]*3600+n[1]*60+n[2])*1e9 + int64(nanos)), nil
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

func labelDecoder(c ddl.Column) decoder {
	decodeText := textDecoders[c.Charset]
	return func(v cell) (schema.Value, error) {
		switch bits := uint64(v.number); {
		case !v.isNumber:
			return decodeText(v.bytes)
		case bits == 0:
			return schema.TextValue(""), nil
		case c.Type == "enum" && bits <= uint64(len(c.Labels)):
			return schema.TextValue(c.Labels[bits-1]), nil
		case c.Type == "set" && bits>>len(c.Labels) == 0:
			var members []string
			for i, label := range c.Labels {
				if bits&(1<<i) != 0 {
					members = append(members, label)
				}
			}
			return schema.TextValue(strings.Join(members, ",")), nil
		default:
			return schema.Null, fmt.Errorf("the value %d has no label, so the column was changed without a trace in the binlog; run jetcdc reset", bits)
		}
	}
}

var textDecoders = map[string]func([]byte) (schema.Value, error){
	"utf8mb4": decodeUTF8, "utf8mb3": decodeUTF8, "ascii": decodeUTF8, "latin1": decodeLatin1,
}

func decodeUTF8(text []byte) (schema.Value, error) {
	if !utf8.Valid(text) {
		return schema.Null, errors.New("the text is not valid in its character set; mend it in MySQL and run jetcdc reset")
	}
	return schema.BytesValue(text), nil
}

func isASCII(text []byte) bool {
	var all byte
	for _, c := range text {
		all |= c
	}
	return all < utf8.RuneSelf
}

// decodeLatin1 reads Windows-1252, in which MySQL gives the five unassigned bytes to the C1 controls.
func decodeLatin1(text []byte) (schema.Value, error) {
	if isASCII(text) {
		return schema.BytesValue(text), nil
	}
	decoded := make([]byte, 0, 2*len(text))
	for _, c := range text {
		r := charmap.Windows1252.DecodeByte(c)
		if r == utf8.RuneError {
			r = rune(c)
		}
		decoded = utf8.AppendRune(decoded, r)
	}
	return schema.BytesValue(decoded), nil
}

var opaqueInJSON = regexp.MustCompile(`"base64:type\d+:[A-Za-z0-9+/=]{77,}"`)

// wrapBase64 breaks a binary value inside JSON into lines, as MySQL does.
func wrapBase64(quoted []byte) []byte {
	const lineLength = 76
	start := bytes.LastIndexByte(quoted, ':') + 1
	lines := slices.Collect(slices.Chunk(quoted[start:len(quoted)-1], lineLength))
	return slices.Concat(quoted[:start], bytes.Join(lines, []byte(`\n`)), []byte(`"`))
}

// normalJSON gives a document MySQL's spacing and escapes, in which the library's rendering of the binlog differs.
func normalJSON(text []byte, compact bool) []byte {
	if len(text) == 0 {
		return []byte("null") // what the server makes of an empty value
	}
	if bytes.Contains(text, []byte(`"base64:type`)) {
		text = opaqueInJSON.ReplaceAllFunc(text, wrapBase64)
	}
	out := make([]byte, 0, len(text)+len(text)/8)
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			if code, err := strconv.ParseUint(string(text[min(i+2, len(text)):min(i+6, len(text))]), 16, 16); text[i+1] == 'u' && err == nil && code > '"' && code != '\\' && utf8.ValidRune(rune(code)) {
				out, i = utf8.AppendRune(out, rune(code)), i+5
			} else {
				out, i = append(out, c, text[i+1]), i+1
			}
		case inString || c == '"':
			out, inString = append(out, c), inString != (c == '"')
		case (c == ',' || c == ':') && !compact:
			out = append(out, c, ' ')
		case c != ' ':
			out = append(out, c)
		}
	}
	return out
}
