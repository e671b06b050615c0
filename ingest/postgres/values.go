package postgres

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/jetcdc/jetcdc/internal/geometry"
	"github.com/jetcdc/jetcdc/schema"
)

// Copies and the slot both give values in the server's text, under the same settings, so one decoder serves both.

var (
	// errNarrow is a value that its column's type in the pipeline cannot hold, such as NaN in a decimal.
	errNarrow = errors.New("its type cannot hold a value")
	// errInfinite is that of a date or a timestamp.
	errInfinite = errors.New("a date is infinite")
)

// decode takes a text that is not NULL. The value may share its memory.
func (v *valueType) decode(text []byte) (schema.Value, error) {
	switch v.Codec {
	case booleanCodec:
		return schema.BoolValue(len(text) > 0 && (text[0] == 't' || text[0] == '1')), nil
	case integerCodec:
		n, err := strconv.ParseInt(schema.BytesValue(text).Text(), 10, 64)
		return schema.IntValue(n), orNarrow(err)
	case floatCodec:
		value, err := schema.Parse(v.Type, schema.BytesValue(text).Text())
		return value, orNarrow(err)
	case decimalCodec:
		return decodeDecimal(&v.Type, text)
	case moneyCodec:
		return v.decodeMoney(text)
	case bitsCodec:
		bits, isNumber := new(big.Int).SetString(string(text), 2)
		if !isNumber || bits.BitLen() > 8*v.Type.Precision {
			return schema.Null, errNarrow
		}
		return schema.BytesValue(bits.FillBytes(make([]byte, v.Type.Precision))), nil
	case bytesCodec, base64Codec:
		raw, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`)))
		if v.Codec == base64Codec {
			raw = base64.StdEncoding.AppendEncode(nil, raw)
		}
		return schema.BytesValue(raw), orNarrow(err)
	case hexCodec:
		return schema.BytesValue(bytes.TrimPrefix(text, []byte(`\x`))), nil
	case timeCodec:
		return decodeTime(text)
	case instantCodec:
		return decodeInstant(v.Type.Kind, text)
	case intervalCodec:
		return decodeInterval(text)
	case hstoreCodec:
		return v.decodeHstore(text)
	case pointCodec:
		return decodePoint(text), nil
	case geometryCodec:
		return decodeGeometry(text), nil
	case arrayCodec:
		return v.decodeArray(text)
	default:
		return schema.BytesValue(text), nil
	}
}

func orNarrow(err error) error {
	if err != nil {
		return errNarrow
	}
	return nil
}

// decodeWidened gives a value as the sink has turned the earlier ones into text, or else as the server spells it.
func (v *valueType) decodeWidened(text []byte) schema.Value {
	value, err := v.decode(text)
	if err != nil {
		return schema.BytesValue(text)
	}
	return schema.BytesValue(schema.AppendFormat(nil, &v.Type, value))
}

func decodeDecimal(t *schema.Type, text []byte) (schema.Value, error) {
	const mostQuickDigits = 18
	digits, isNegative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(digits, []byte("."))
	high, isHighNumber := digitsOf(whole, 0)
	unscaled, isLowNumber := digitsOf(fraction, high)
	if !isHighNumber || !isLowNumber || len(whole) == 0 {
		return schema.Null, errNarrow
	}
	if len(digits) > mostQuickDigits || len(fraction) != t.Scale || len(whole)+t.Scale > t.Precision {
		value, err := schema.Parse(*t, string(text))
		return value, orNarrow(err)
	}
	if isNegative {
		unscaled = -unscaled
	}
	return schema.IntValue(unscaled), nil
}

// digitsOf appends decimal digits to a number.
func digitsOf(text []byte, number int64) (_ int64, isNumber bool) {
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		number = 10*number + int64(c-'0')
	}
	return number, true
}

// decodeMoney takes the spelling of any lc_monetary, which has all the digits of the stored integer.
func (v *valueType) decodeMoney(text []byte) (schema.Value, error) {
	digits := bytes.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, text)
	amount, err := decimal.NewFromString(string(digits))
	if err != nil {
		return schema.Null, errNarrow
	}
	if bytes.ContainsAny(text, "-(−") {
		amount = amount.Neg()
	}
	value, err := schema.Parse(v.Type, amount.Shift(int32(-v.Scale)).StringFixed(int32(v.Scale)))
	return value, orNarrow(err)
}

// decodePoint keeps the server's text for a point that JSON has no numbers for.
func decodePoint(text []byte) schema.Value {
	if bytes.ContainsAny(text, "NI") {
		return schema.BytesValue(text)
	}
	return schema.TextValue(fmt.Sprintf(`{"coordinates":[%s],"type":"Point","srid":0}`, strings.Trim(string(text), "()")))
}

// decodeGeometry keeps the server's hex for a shape that GeoJSON cannot express, such as a curve or one with measures.
func decodeGeometry(text []byte) schema.Value {
	wkb, err := hex.AppendDecode(nil, text)
	if err != nil {
		return schema.BytesValue(text)
	}
	shape, err := geometry.GeoJSON(wkb, geometry.SRID(wkb))
	if err != nil {
		return schema.BytesValue(text)
	}
	return schema.BytesValue(shape)
}
