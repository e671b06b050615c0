package schema

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func randomType(random *rand.Rand) Type {
	t := Type{Kind: Boolean + Kind(random.IntN(int(TimestampTZ))), NotNull: random.IntN(2) == 0}
	if random.IntN(2) == 0 {
		t.Kind = TinyInt + Kind(random.IntN(int(Decimal-TinyInt)+1))
	}
	switch {
	case t.Kind == Decimal:
		t.Precision = 1 + random.IntN(MaxDigits)
		t.Scale = random.IntN(t.Precision + 1)
	case t.Kind >= Char && t.Kind != Date:
		t.Precision = 3 * random.IntN(4)
	}
	return t
}

// randomValue favours the ends of a type's range.
func randomValue(random *rand.Rand, t Type) Value {
	switch {
	case t.Kind == Boolean:
		return BoolValue(random.IntN(2) == 0)
	case t.Kind.IsInteger():
		n := []int64{math.MinInt64, math.MaxInt64, int64(random.Uint64()), 0}[random.IntN(4)]
		return IntValue(n >> (64 - 8<<(t.Kind-TinyInt)))
	case t.Kind == Float:
		return FloatValue(float64(float32(random.IntN(1<<20)) / 8))
	case t.Kind == Double:
		return FloatValue(float64(random.IntN(1<<40)) / 8)
	case t.Kind == Decimal:
		digits := []string{strings.Repeat("9", t.Precision), "-" + strings.Repeat("9", t.Precision), "1"}[random.IntN(3)]
		v, _ := Parse(t, fmt.Sprintf("%se-%d", digits, t.Scale))
		return v
	case t.Kind == Date || t.Kind == Time:
		return IntValue(random.Int64N(100_000))
	case t.Kind == TimestampTZ:
		return UnixValue(random.Int64N(1<<33), random.Int64N(1e9), 3600)
	case t.Kind.IsTimestamp():
		return UnixValue(random.Int64N(1<<33), random.Int64N(1e9), 0)
	default:
		return TextValue("abc"[:random.IntN(4)])
	}
}

// exactly reads a number through math/big, which the code under test does not use for it.
func exactly(t Type, v Value) *big.Rat {
	if t.Kind == Boolean {
		return big.NewRat(v.Int(), 1)
	}
	if t.Kind.IsFloating() {
		return new(big.Rat).SetFloat64(v.Float())
	}
	number, _ := new(big.Rat).SetString(Format(t, v))
	return number
}

func TestWidenFollowsTheChains(t *testing.T) {
	for _, c := range [][3]string{
		{"INT NOT NULL", "BIGINT NOT NULL", "BIGINT NOT NULL"}, {"INT NOT NULL", "INT", "INT"}, {"SMALLINT", "FLOAT", "FLOAT"}, {"INT", "FLOAT", "DOUBLE"},
		{"BIGINT", "DOUBLE", "STRING"}, {"DECIMAL(5,2)", "DOUBLE", "STRING"}, {"DECIMAL(5,2)", "BIGINT", "DECIMAL(21, 2)"},
		{"DECIMAL(38,0)", "DECIMAL(3,1)", "STRING"}, {"VARCHAR(5)", "VARCHAR(6)", "STRING"}, {"DATE", "TIMESTAMP_LTZ(3)", "TIMESTAMP_LTZ(9)"},
		{"TIMESTAMP(6)", "TIMESTAMP_LTZ(3)", "TIMESTAMP_LTZ(6)"}, {"BOOLEAN", "INT", "INT"}, {"BOOLEAN", "DATE", "STRING"}, {"ARRAY<INT>", "ARRAY<INT>", "ARRAY<INT>"},
	} {
		if got := Widen(mustType(t, c[0]), mustType(t, c[1])); got.String() != c[2] {
			t.Errorf("%s with %s is %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestWidenIgnoresTheOrderOfShardsAndLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	widenAll := func(types []Type) Type {
		wide := types[0]
		for _, next := range types[1:] {
			wide = Widen(wide, next)
		}
		return wide
	}
	for range 20_000 {
		shards := make([]Type, 2+random.IntN(3))
		for i := range shards {
			shards[i] = randomType(random)
		}
		wide := widenAll(shards)
		random.Shuffle(len(shards), func(i, j int) { shards[i], shards[j] = shards[j], shards[i] })
		if again := widenAll(shards); !again.Equal(wide) {
			t.Fatalf("%v widen to %s, and in another order to %s", shards, again, wide)
		}
		for _, shard := range shards {
			value := randomValue(random, shard)
			converted, fits := value, true
			if convert := NewConverter(shard, wide); convert != nil {
				converted, fits = convert(value)
			}
			if !fits || !wide.Covers(shard) || wide.Kind.IsNumber() && exactly(wide, converted).Cmp(exactly(shard, value)) != 0 {
				t.Fatalf("%s %s became %s %s", shard, Format(shard, value), wide, Format(wide, converted))
			}
		}
	}
}

func TestFitMatchesByNameAndNeverBendsANumber(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	randomTable := func() *Table {
		table := &Table{}
		for _, name := range random.Perm(6)[:1+random.IntN(5)] {
			table.Columns = append(table.Columns, Column{Name: fmt.Sprint("c", name), Type: randomType(random)})
		}
		return table
	}
	fitted, refused := 0, 0
	for range 10_000 {
		from, to := randomTable(), randomTable()
		row := make([]Value, len(from.Columns))
		for i, column := range from.Columns {
			if random.IntN(5) > 0 {
				row[i] = randomValue(random, column.Type)
			}
		}
		got, err := NewFitter(from, to).Fit(slices.Clone(row), nil)
		lost := false
		for i, column := range to.Columns {
			origin := from.Index(column.Name)
			switch {
			case origin < 0 || row[origin].IsNull():
				if !got[i].IsNull() {
					t.Fatalf("column %s has a value from nowhere", column.Name)
				}
			case got[i].IsNull():
				lost = true
				refused++
			case column.Type.Kind.IsNumber() && from.Columns[origin].Type.Kind.IsNumber():
				fitted++
				was := from.Columns[origin].Type
				printedBefore, _ := new(big.Rat).SetString(Format(was, row[origin]))
				printedAfter, _ := new(big.Rat).SetString(Format(column.Type, got[i]))
				_, invalid := Parse(column.Type, Format(column.Type, got[i]))
				if invalid != nil || printedBefore.Cmp(printedAfter) != 0 && exactly(was, row[origin]).Cmp(exactly(column.Type, got[i])) != 0 {
					t.Fatalf("%s %s became %s %s", was, Format(was, row[origin]), column.Type, Format(column.Type, got[i]))
				}
			}
		}
		if lost != (err != nil) || len(got) != len(to.Columns) {
			t.Fatalf("a value was lost: %t, and the error is %v", lost, err)
		}
	}
	if fitted < 1000 || refused < 1000 {
		t.Errorf("%d numbers fitted and %d values were refused, which tests too little", fitted, refused)
	}
}
