// Package schema defines what flows through a pipeline: types, values, tables and the changes to them.
package schema

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Kind is a type without its parameters.
type Kind uint8

// The integer kinds are in order of width, and the timestamp kinds in the order in which they widen.
const (
	Boolean Kind = iota + 1
	TinyInt
	SmallInt
	Int
	BigInt
	Float
	Double
	Decimal
	Char
	VarChar
	Binary
	VarBinary
	Date
	Time
	Timestamp
	TimestampLTZ
	TimestampTZ
	Array
	Map
	Row
	Variant
)

const (
	// Unbounded is the length of STRING and BYTES.
	Unbounded = math.MaxInt32
	// MaxDigits is the largest precision of a decimal.
	MaxDigits = 38
	// MaxNesting is how deep arrays, maps and rows may lie in one another.
	MaxNesting = 32
)

var kindNames = [...]string{
	Boolean: "BOOLEAN", TinyInt: "TINYINT", SmallInt: "SMALLINT", Int: "INT", BigInt: "BIGINT",
	Float: "FLOAT", Double: "DOUBLE", Decimal: "DECIMAL", Char: "CHAR", VarChar: "VARCHAR",
	Binary: "BINARY", VarBinary: "VARBINARY", Date: "DATE", Time: "TIME", Timestamp: "TIMESTAMP",
	TimestampLTZ: "TIMESTAMP_LTZ", TimestampTZ: "TIMESTAMP_TZ", Array: "ARRAY", Map: "MAP", Row: "ROW",
	Variant: "VARIANT",
}

func (k Kind) String() string { return kindNames[k] }

// IsInteger reports whether k is TINYINT, SMALLINT, INT or BIGINT.
func (k Kind) IsInteger() bool { return k >= TinyInt && k <= BigInt }

// IsFloating reports whether k is FLOAT or DOUBLE.
func (k Kind) IsFloating() bool { return k == Float || k == Double }

// IsNumber reports whether k is an integer, floating or decimal kind.
func (k Kind) IsNumber() bool { return k >= TinyInt && k <= Decimal }

// IsText reports whether k is CHAR or VARCHAR, which includes STRING.
func (k Kind) IsText() bool { return k == Char || k == VarChar }

// IsBinary reports whether k is BINARY or VARBINARY, which includes BYTES.
func (k Kind) IsBinary() bool { return k == Binary || k == VarBinary }

// IsTimestamp reports whether k is one of the three timestamp kinds.
func (k Kind) IsTimestamp() bool { return k >= Timestamp && k <= TimestampTZ }

// IsNested reports whether k is ARRAY, MAP or ROW.
func (k Kind) IsNested() bool { return k >= Array && k <= Row }

// Holds reports whether the integer kind k can hold n.
func (k Kind) Holds(n int64) bool {
	unused := 64 - 8<<(k-TinyInt)
	return n<<unused>>unused == n
}

// Digits is the number of decimal digits in the largest value of the integer kind k.
func (k Kind) Digits() int {
	return [...]int{3, 5, 10, 19}[k-TinyInt]
}

// Type is one of Flink CDC's data types.
type Type struct {
	Kind    Kind
	NotNull bool
	// Precision is the length of text and binary, the digits of a decimal, or the fractional digits of a time.
	Precision int
	Scale     int
	// Fields are an array's element, a map's key and value, or a row's fields. Only a row's have names.
	Fields []Field
}

// Field is a part of a nested type.
type Field struct {
	Name string
	Type Type
}

// The two types without a length limit.
var (
	String = Type{Kind: VarChar, Precision: Unbounded}
	Bytes  = Type{Kind: VarBinary, Precision: Unbounded}
)

// DecimalOf returns DECIMAL(precision, scale).
func DecimalOf(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// ArrayOf returns ARRAY<element>.
func ArrayOf(element Type) Type {
	return Type{Kind: Array, Fields: []Field{{Type: element}}}
}

// MapOf returns MAP<key, value>.
func MapOf(key, value Type) Type {
	return Type{Kind: Map, Fields: []Field{{Type: key}, {Type: value}}}
}

// ItemType returns the type of the i-th of the Items of a value of the nested type t.
func (t *Type) ItemType(i int) *Type {
	return &t.Fields[i%len(t.Fields)].Type
}

// FieldsAsTable returns a table whose columns are the fields of the ROW t.
func (t *Type) FieldsAsTable() *Table {
	table := &Table{}
	for _, field := range t.Fields {
		table.Columns = append(table.Columns, Column{Name: field.Name, Type: field.Type})
	}
	return table
}

// Nullable returns t without NOT NULL.
func (t Type) Nullable() Type {
	t.NotNull = false
	return t
}

// Required returns t with NOT NULL.
func (t Type) Required() Type {
	t.NotNull = true
	return t
}

// Equal reports whether the types are the same, nullability included.
func (t Type) Equal(other Type) bool {
	return t.Kind == other.Kind && t.NotNull == other.NotNull &&
		t.Precision == other.Precision && t.Scale == other.Scale &&
		slices.EqualFunc(t.Fields, other.Fields, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

// String spells the type as Flink CDC does. ParseType reads it back.
func (t Type) String() string {
	if t.NotNull {
		return t.Nullable().String() + " NOT NULL"
	}
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case TimestampTZ:
		return fmt.Sprintf("TIMESTAMP(%d) WITH TIME ZONE", t.Precision)
	case Char, VarChar, Binary, VarBinary, Time, Timestamp, TimestampLTZ:
		if t.Equal(String) {
			return "STRING"
		}
		if t.Equal(Bytes) {
			return "BYTES"
		}
		return fmt.Sprintf("%s(%d)", t.Kind, t.Precision)
	case Array, Map, Row:
		fields := make([]string, len(t.Fields))
		for i, field := range t.Fields {
			fields[i] = field.Type.String()
			if t.Kind == Row {
				fields[i] = Quote(field.Name) + " " + fields[i]
			}
		}
		return fmt.Sprintf("%s<%s>", t.Kind, strings.Join(fields, ", "))
	default:
		return t.Kind.String()
	}
}

// MarshalText stores a type as its spelling, which any language can read.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText is ParseType.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}

// Quote puts a name in backticks.
func Quote(name string) string {
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}
