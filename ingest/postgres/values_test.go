package postgres

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/fuzzing"
	"github.com/jetcdc/jetcdc/schema"
)

func TestDatesAtTheirEdges(t *testing.T) {
	for text, want := range map[string]time.Time{
		"0044-03-15 BC":                 time.Date(-43, 3, 15, 0, 0, 0, 0, time.UTC),
		"0001-12-31 23:59:59.25+00 BC":  time.Date(0, 12, 31, 23, 59, 59, 25e7, time.UTC),
		"294276-12-31 23:59:59.999999":  time.Date(294276, 12, 31, 23, 59, 59, 999999e3, time.UTC),
		"5874897-12-31":                 time.Date(5874897, 12, 31, 0, 0, 0, 0, time.UTC),
		"1969-12-31 23:59:59.000001+00": time.Date(1969, 12, 31, 23, 59, 59, 1e3, time.UTC),
	} {
		if got, err := decodeInstant(schema.Timestamp, []byte(text)); err != nil || !got.Time().Equal(want) {
			t.Errorf("%s is %s, %v", text, got.Time(), err)
		}
	}
	if _, err := decodeInstant(schema.Timestamp, []byte("2020-01-01 00:00:00+01")); !errors.Is(err, errNarrow) {
		t.Errorf("a time in another zone gives %v", err)
	}
}

func TestMoneyUnderAnyLocale(t *testing.T) {
	for _, c := range []struct {
		text  string
		scale int
		want  string
	}{
		{"-$1,234.50", 2, "-1234.50"}, {"($0.05)", 2, "-0.05"}, {"1.234,50 €", 2, "1234.50"}, {"￥1,234", 0, "1234"}, {"د.ك. 1,234.500-", 3, "-1234.500"},
	} {
		money := valueType{Codec: moneyCodec, Type: schema.DecimalOf(schema.MaxDigits, c.scale), Scale: c.scale}
		if got, err := money.decode([]byte(c.text)); err != nil || schema.Format(money.Type, got) != c.want {
			t.Errorf("%s is %s, %v", c.text, schema.Format(money.Type, got), err)
		}
	}
}

func TestAnInfiniteKeyWidensItsColumn(t *testing.T) {
	date := valueType{Codec: instantCodec, Type: schema.Type{Kind: schema.Date}}
	l := newLayout(schema.ID{Name: "t"}, &relation{Columns: []column{{Name: "k", Value: date}, {Name: "v", Value: date}}, Key: []string{"k"}})
	var infinities int64
	if _, err := l.decode(0, []byte("infinity"), &infinities); !errors.As(err, new(*narrowError)) {
		t.Errorf("in the key, it gives %v", err)
	}
	if value, err := l.decode(1, []byte("-infinity"), &infinities); err != nil || !value.IsNull() || infinities != 1 {
		t.Errorf("elsewhere, it gives %v and the count %d", err, infinities)
	}
}

func TestSnapshotsAcrossTheWrapOfTransactionIDs(t *testing.T) {
	var s snapshot
	check(t, s.UnmarshalJSON([]byte(`"4294967290:4294967301:4294967290,4294967299"`)))
	for committed, want := range map[xid]bool{4294967289: true, 4294967290: false, 4294967295: true, 3: false, 4: true, 5: false, 6: false} {
		if s.sees(committed) != want {
			t.Errorf("whether it sees %d is %t", committed, !want)
		}
	}
}

// A table goes through random additions and drops before an announcement, and through more before the catalogue is read.
func TestTheNumbersOfAnnouncedColumnsAreNeverWrong(t *testing.T) {
	random, decided := rand.New(rand.NewPCG(1, 2)), 0
	alter := func(r *relation) *relation {
		r = r.clone()
		for range random.IntN(3) {
			if i := random.IntN(2 * len(r.Columns)); i > 0 && i < len(r.Columns) {
				r.Columns = slices.Delete(r.Columns, i, i+1)
				continue
			}
			r.LastNumber++
			r.Columns = append(r.Columns, column{Number: r.LastNumber})
		}
		return r
	}
	const trials = 2000
	for range trials {
		old := alter(&relation{Columns: []column{{Number: 1}, {Number: 2}, {Number: 3}}, LastNumber: 3})
		announced := alter(old)
		numbers := numbersOf(len(announced.Columns), old, alter(announced))
		if numbers == nil {
			continue
		}
		decided++
		if !slices.EqualFunc(numbers, announced.Columns, func(number int, c column) bool { return number == c.Number }) {
			t.Fatalf("after %v, the columns %v get the numbers %v", old.Columns, announced.Columns, numbers)
		}
	}
	if decided < trials/2 {
		t.Errorf("only %d of %d are decided", decided, trials)
	}
}

// The decoders refuse what no server sends, or give a value of their type.
func FuzzMessagesAndValues(f *testing.F) {
	const header = "w012345670123456701234567"
	for _, seed := range []string{
		header + "U\x00\x00\x00\x01K\x00\x01t\x00\x00\x00\x011N\x00\x02un", header + "R\x00\x00\x00\x01s\x00t\x00d\x00\x01\x01id\x00\x00\x00\x00\x17\xff\xff\xff\xff",
		header + "T\xff\xff\xff\xff\x00", `{"a\"",NULL}`, `"k"=>"v", "n"=>NULL`, "P1Y-2DT3.5S", "-12.50", "2020-01-02 03:04:05.6+00 BC", "0101000020E6100000", "1010",
	} {
		f.Add([]byte(seed))
	}
	types := []valueType{
		{Codec: decimalCodec, Type: schema.DecimalOf(5, 2)}, {Codec: bitsCodec, Type: schema.Type{Kind: schema.Binary, Precision: 1}},
		{Codec: timeCodec, Type: schema.Type{Kind: schema.Time}}, {Codec: instantCodec, Type: schema.Type{Kind: schema.Timestamp}},
		{Codec: intervalCodec, Type: schema.Type{Kind: schema.BigInt}}, {Codec: hstoreCodec, Type: schema.MapOf(schema.String, schema.String)}, {Codec: geometryCodec, Type: schema.String},
		{Codec: arrayCodec, Type: schema.ArrayOf(schema.String), Element: &valueType{Type: schema.String}, Delimiter: ','},
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzing.LimitAllocation(t, 4*fuzzing.MB+1000*len(data))
		_ = new(message).parse(data)
		for _, v := range types {
			if value, err := v.decode(data); err == nil && !v.Type.Kind.IsText() && !v.Type.Kind.IsNested() && !fuzzing.IsValid(v.Type, value) {
				t.Errorf("%q reads as no value of %s", data, v.Type)
			}
		}
	})
}
