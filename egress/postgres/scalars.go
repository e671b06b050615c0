package postgres

import (
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jetcdc/jetcdc/schema"
)

// appendScalar appends the server's text for a number, bytes or a time.
func appendScalar(out []byte, held *schema.Type, v schema.Value) ([]byte, error) {
	switch held.Kind {
	case schema.Float:
		return strconv.AppendFloat(out, v.Float(), 'g', -1, 32), nil
	case schema.Double:
		return strconv.AppendFloat(out, v.Float(), 'g', -1, 64), nil
	case schema.VarBinary:
		return hex.AppendEncode(append(out, `\x`...), v.Bytes()), nil
	case schema.Date:
		return appendMoment(out, v.Date(), "-01-02"), checkValue(held, v)
	case schema.Time:
		return appendClock(out, time.Duration(v.Int())), checkFraction(held, v, v.Int())
	case schema.Timestamp, schema.TimestampLTZ:
		// The session's zone is UTC.
		_, nanos, _ := v.Unix()
		return appendMoment(out, v.Time(), "-01-02 15:04:05.999999"), checkFraction(held, v, nanos)
	default:
		return schema.AppendFormat(out, held, v), nil
	}
}

// checkFraction refuses the digits that the server would round off, which can carry a time into the next day.
func checkFraction(held *schema.Type, v schema.Value, nanos int64) error {
	if err := checkValue(held, v); err != nil {
		return err
	}
	if nanos%int64(math.Pow10(9-held.Precision)) != 0 {
		return errTooNarrow
	}
	return nil
}

// appendMoment counts years as the server does, which has no year 0 and calls it 1 BC.
func appendMoment(out []byte, at time.Time, afterYear string) []byte {
	year, era := at.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	for limit := 1000; limit > 1 && year < limit; limit /= 10 {
		out = append(out, '0')
	}
	out = strconv.AppendInt(out, int64(year), 10)
	return append(at.AppendFormat(out, afterYear), era...)
}

const endOfDay = "24:00:00"

func appendClock(out []byte, sinceMidnight time.Duration) []byte {
	if sinceMidnight == 24*time.Hour {
		return append(out, endOfDay...)
	}
	return time.Unix(0, int64(sinceMidnight)).UTC().AppendFormat(out, "15:04:05.999999")
}

// parseScalar reads what appendScalar or the server has printed.
func parseScalar(held schema.Type, text string) (schema.Value, error) {
	switch {
	case held.Kind == schema.VarBinary:
		data, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		return schema.BytesValue(data), err
	case held.Kind == schema.Date:
		at, err := parseMoment(text, "01-02")
		return schema.DateValue(at), err
	case held.Kind == schema.Time && text == endOfDay:
		return schema.IntValue(int64(24 * time.Hour)), nil
	case held.Kind.IsTimestamp():
		at, err := parseMoment(text, "01-02 15:04:05")
		return schema.InstantValue(at), err
	default:
		return schema.Parse(held, text)
	}
}

func parseMoment(text, afterYear string) (time.Time, error) {
	text, isBC := strings.CutSuffix(text, " BC")
	yearText, rest, _ := strings.Cut(strings.TrimSuffix(text, "+00"), "-")
	year, yearErr := strconv.Atoi(yearText)
	if isBC {
		year = 1 - year
	}
	// Without a year the library takes the year 0, which has a 29 February.
	at, err := time.Parse(afterYear, rest)
	return at.AddDate(year, 0, 0), errors.Join(yearErr, err)
}

// arrayCodec is for arrays of one dimension.
func arrayCodec(element codec) codec {
	encode := func(out []byte, v schema.Value) (_ []byte, err error) {
		var text []byte
		out = append(out, '{')
		for i, item := range v.Items() {
			if i > 0 {
				out = append(out, ',')
			}
			if item.IsNull() {
				out = append(out, "NULL"...)
				continue
			}
			if text, err = element.encode(text[:0], item); err != nil {
				return out, err
			}
			out = appendQuotedElement(out, text)
		}
		return append(out, '}'), nil
	}
	decode := func(text []byte) (schema.Value, error) {
		if len(text) < 2 || text[0] != '{' || text[1] == '{' {
			return schema.Null, errors.New("not an array of one dimension that counts from 1")
		}
		var items []schema.Value
		for rest := text[1 : len(text)-1]; len(rest) > 0; {
			var cell []byte
			cell, rest = cutElement(rest)
			if cell == nil {
				items = append(items, schema.Null)
				continue
			}
			item, err := element.decode(cell)
			if err != nil {
				return schema.Null, err
			}
			items = append(items, item)
		}
		return schema.ItemsValue(items), nil
	}
	return codec{encode, decode}
}

func appendQuotedElement(out, text []byte) []byte {
	out = append(out, '"')
	for _, b := range text {
		if b == '"' || b == '\\' {
			out = append(out, '\\')
		}
		out = append(out, b)
	}
	return append(out, '"')
}

// cutElement returns the first element, or nil for NULL, and what follows its comma.
func cutElement(text []byte) (element, rest []byte) {
	element = []byte{}
	inQuotes, at := false, 0
	for ; at < len(text) && (inQuotes || text[at] != ','); at++ {
		switch {
		case text[at] == '"':
			inQuotes = !inQuotes
		case text[at] == '\\' && at+1 < len(text):
			at++
			element = append(element, text[at])
		default:
			element = append(element, text[at])
		}
	}
	if string(text[:at]) == "NULL" {
		element = nil
	}
	return element, text[min(at+1, len(text)):]
}
