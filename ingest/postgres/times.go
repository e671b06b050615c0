package postgres

import (
	"bytes"
	"regexp"
	"time"

	"github.com/shopspring/decimal"

	"github.com/jetcdc/jetcdc/schema"
)

// clockOf reads HH:MM:SS, and up to nine digits after a point, as nanoseconds.
func clockOf(text []byte) (nanos int64, isClock bool) {
	const length, mostDigits = len("15:04:05"), 9
	if len(text) < length || len(text) > length+1+mostDigits {
		return 0, false
	}
	hours, hasHours := digitsOf(text[0:2], 0)
	minutes, hasMinutes := digitsOf(text[3:5], 0)
	seconds, hasSeconds := digitsOf(text[6:8], 0)
	digits, hasPoint := bytes.CutPrefix(text[length:], []byte("."))
	fraction, hasFraction := digitsOf(digits, 0)
	for range mostDigits - len(digits) {
		fraction *= 10
	}
	return ((hours*60+minutes)*60+seconds)*1e9 + fraction, hasHours && hasMinutes && hasSeconds && hasFraction && hasPoint == (len(digits) > 0)
}

// decodeTime refuses 24:00:00, which is no time of day to any sink.
func decodeTime(text []byte) (schema.Value, error) {
	nanos, isClock := clockOf(text)
	if !isClock || nanos >= int64(24*time.Hour) {
		return schema.Null, errNarrow
	}
	return schema.IntValue(nanos), nil
}

// decodeInstant reads a date, or a timestamp in UTC. A year may have more than four digits, and 1 BC is the year 0.
func decodeInstant(kind schema.Kind, text []byte) (schema.Value, error) {
	const monthAndDay, longestYear = len("-01-02"), 7
	if bytes.HasSuffix(text, []byte("infinity")) {
		return schema.Null, errInfinite
	}
	text, isBC := bytes.CutSuffix(text, []byte(" BC"))
	date, clock, hasClock := bytes.Cut(bytes.TrimSuffix(text, []byte("+00")), []byte(" "))
	dash := len(date) - monthAndDay
	if dash < 1 || dash > longestYear {
		return schema.Null, errNarrow
	}
	year, hasYear := digitsOf(date[:dash], 0)
	month, hasMonth := digitsOf(date[dash+1:dash+3], 0)
	day, hasDay := digitsOf(date[dash+4:], 0)
	nanos, isClock := clockOf(clock)
	if !hasYear || !hasMonth || !hasDay || hasClock && !isClock {
		return schema.Null, errNarrow
	}
	if isBC {
		year = 1 - year
	}
	midnight := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	if kind == schema.Date {
		return schema.DateValue(midnight), nil
	}
	return schema.UnixValue(midnight.Unix()+nanos/1e9, nanos%1e9, 0), nil
}

var intervalForm = regexp.MustCompile(`^P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?\d+(?:\.\d+)?)S)?)?$`)

// decodeInterval counts microseconds, with a month as a twelfth of 365.25 days.
func decodeInterval(text []byte) (schema.Value, error) {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	const year = 365.25 * day
	parts := intervalForm.FindSubmatch(text)
	if parts == nil {
		return schema.Null, errNarrow
	}
	var total decimal.Decimal
	for i, seconds := range []int64{year, year / 12, day, hour, minute, 1} {
		if count := parts[i+1]; count != nil {
			total = total.Add(decimal.RequireFromString(string(count)).Mul(decimal.NewFromInt(seconds)))
		}
	}
	value, err := schema.Parse(schema.Type{Kind: schema.BigInt}, total.Shift(6).String())
	return value, orNarrow(err)
}
