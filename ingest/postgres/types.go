package postgres

import (
	"fmt"
	"maps"
	"strings"

	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/schema"
)

// typeOptions are Debezium's choices of how some types are read.
type typeOptions struct{ decimal, interval, hstore, binary string }

func (o *typeOptions) options() []option.Option {
	return []option.Option{
		option.Choice(&o.decimal, "debezium.decimal.handling.mode", "precise", []string{"precise", "double", "string"}, "Reads numeric and money as `precise` decimals, as `double`, or as a `string`."),
		option.Choice(&o.interval, "debezium.interval.handling.mode", "string", []string{"string", "numeric"},
			"Reads an interval as an ISO 8601 `string`, or as a `numeric` count of microseconds, with 30.4375 days to a month."),
		option.Choice(&o.hstore, "debezium.hstore.handling.mode", "json", []string{"json", "map"}, "Reads hstore as `json` text, or as a `map`."),
		option.Choice(&o.binary, "debezium.binary.handling.mode", "bytes", []string{"bytes", "base64", "hex"}, "Reads bytea as `bytes`, or as `base64` or `hex` text."),
	}
}

// codec says how a value is read from the server's text. Its name is stored.
type codec string

// The codecs.
const (
	textCodec     codec = ""
	booleanCodec  codec = "boolean"
	integerCodec  codec = "integer"
	floatCodec    codec = "float"
	decimalCodec  codec = "decimal"
	moneyCodec    codec = "money"
	bitsCodec     codec = "bits"
	bytesCodec    codec = "bytes"
	base64Codec   codec = "base64"
	hexCodec      codec = "hex"
	timeCodec     codec = "time"
	instantCodec  codec = "instant"
	intervalCodec codec = "interval"
	hstoreCodec   codec = "hstore"
	pointCodec    codec = "point"
	geometryCodec codec = "geometry"
	enumCodec     codec = "enum"
	arrayCodec    codec = "array"
)

// valueType is all that it takes to read a column's values. It is stored, since the type may be dropped before the slot is read.
type valueType struct {
	Codec codec       `msgpack:"codec,omitempty"`
	Type  schema.Type `msgpack:"type"`
	// Scale is that of money.
	Scale int `msgpack:"scale,omitempty"`
	// Element and Delimiter are an array's.
	Element   *valueType `msgpack:"element,omitempty"`
	Delimiter byte       `msgpack:"delimiter,omitempty"`
}

// readsAlike reports whether the two make the same value of the same text.
func (v *valueType) readsAlike(other *valueType) bool {
	if v.Codec == arrayCodec && other.Codec == arrayCodec {
		return v.Element.readsAlike(other.Element)
	}
	return v.Codec == other.Codec && v.Scale == other.Scale && v.Type.Kind.IsText() == other.Type.Kind.IsText()
}

// spelling is what decides the text of a type's values, beside the values. A change of it sends no rows.
type spelling struct {
	// Labels are those of the enums within the type, by their OIDs.
	Labels map[uint32]string `msgpack:"labels,omitempty"`
	// Fields lists the fields of the composite types within it.
	Fields string `msgpack:"fields,omitempty"`
}

// IsZero lets msgpack leave it out for most types.
func (s spelling) IsZero() bool { return len(s.Labels) == 0 && s.Fields == "" }

// catalogType is a row of pg_type.
type catalogType struct {
	OID    uint32
	Output string
	// Name is how SQL spells it without a modifier. Operators is the schema that has its comparisons.
	Name, Operators string
	Base            uint32
	BaseModifier    int32
	Element         uint32
	Delimiter       string
	// Parts are all the types that it is made of.
	Parts      []uint32
	Labels     map[uint32]string
	Fields     string
	MoneyScale int
}

const typePartsQuery = `SELECT t.typbasetype UNION ALL SELECT t.typelem UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
	UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0`

const typesQuery = `WITH RECURSIVE wanted (oid) AS (
		SELECT unnest(%s) UNION SELECT part FROM wanted JOIN pg_type t USING (oid), LATERAL (` + typePartsQuery + `) parts (part) WHERE part <> 0)
	SELECT t.oid::int8, (SELECT proname FROM pg_proc WHERE oid = t.typoutput) AS output, format_type(t.oid, -1) AS name,
		CASE WHEN t.typtype = 'b' AND t.typcategory <> 'A' THEN t.typnamespace::regnamespace::text ELSE 'pg_catalog' END AS operators,
		t.typbasetype::int8 AS base, t.typtypmod AS basemodifier, t.typelem::int8 AS element, t.typdelim AS delimiter,
		ARRAY(SELECT part::int8 FROM (` + typePartsQuery + `) parts (part) WHERE part <> 0) AS parts,
		(SELECT json_object_agg(oid, enumlabel) FROM pg_enum WHERE enumtypid = t.oid) AS labels,
		(SELECT string_agg(concat(attnum, ':', atttypid), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) AS fields,
		scale(0::money::numeric) AS moneyscale
	FROM wanted JOIN pg_type t USING (oid)`

// typeCatalog has some types, and all that they are made of. One that has been dropped is read as text.
type typeCatalog map[uint32]catalogType

func (c *session) types(oids []uint32) (typeCatalog, error) {
	found, err := selectAll[catalogType](c, fmt.Sprintf(typesQuery, oidArray(oids)))
	types := typeCatalog{}
	for _, t := range found {
		types[t.OID] = t
	}
	return types, err
}

// base returns what lies beneath any domains.
func (types typeCatalog) base(oid uint32, modifier int32) (catalogType, int32) {
	t := types[oid]
	for t.Base != 0 {
		t, modifier = types[t.Base], t.BaseModifier
	}
	return t, modifier
}

func (types typeCatalog) spellingOf(oid uint32) (s spelling) {
	t := types[oid]
	s.Fields = t.Fields
	s.Labels = maps.Clone(t.Labels)
	for _, part := range t.Parts {
		inner := types.spellingOf(part)
		if s.Labels == nil {
			s.Labels = inner.Labels
		}
		maps.Copy(s.Labels, inner.Labels)
		if inner.Fields != "" {
			s.Fields += "(" + inner.Fields + ")"
		}
	}
	return s
}

// valueTypeOf goes by the function that prints a type, which is the same in whichever schema an extension lies.
func (o typeOptions) valueTypeOf(types typeCatalog, oid uint32, modifier int32) valueType {
	const lengthOffset, defaultPrecision = 4, 6
	t, modifier := types.base(oid, modifier)
	of := func(c codec, kind schema.Kind, precision int32) valueType {
		return valueType{Codec: c, Type: schema.Type{Kind: kind, Precision: int(precision)}}
	}
	precision := modifier
	if modifier < 0 {
		precision = defaultPrecision
	}
	switch output := strings.TrimSuffix(strings.TrimSuffix(t.Output, "out"), "_"); {
	case output == "bool", output == "bit" && modifier == 1:
		return of(booleanCodec, schema.Boolean, 0)
	case output == "bit" && modifier > 1:
		return of(bitsCodec, schema.Binary, (modifier+7)/8)
	case output == "int2":
		return of(integerCodec, schema.SmallInt, 0)
	case output == "int4":
		return of(integerCodec, schema.Int, 0)
	case output == "int8", output == "oid":
		return of(integerCodec, schema.BigInt, 0)
	case output == "float4":
		return of(floatCodec, schema.Float, 0)
	case output == "float8", output == "numeric" && o.decimal == "double":
		return of(floatCodec, schema.Double, 0)
	case output == "numeric" && o.decimal == "precise" && modifier >= lengthOffset:
		return numericType(modifier - lengthOffset)
	case output == "cash":
		types := map[string]schema.Type{"precise": schema.DecimalOf(schema.MaxDigits, t.MoneyScale), "double": {Kind: schema.Double}, "string": schema.String}
		return valueType{Codec: moneyCodec, Type: types[o.decimal], Scale: t.MoneyScale}
	case output == "bpchar" && modifier > lengthOffset:
		return of(textCodec, schema.Char, modifier-lengthOffset)
	case output == "varchar" && modifier > lengthOffset:
		return of(textCodec, schema.VarChar, modifier-lengthOffset)
	case output == "bytea" && o.binary == "bytes":
		return valueType{Codec: bytesCodec, Type: schema.Bytes}
	case output == "bytea":
		return valueType{Codec: codec(o.binary), Type: schema.String}
	case output == "date":
		return of(instantCodec, schema.Date, 0)
	case output == "time":
		return of(timeCodec, schema.Time, precision)
	case output == "timestamp":
		return of(instantCodec, schema.Timestamp, precision)
	case output == "timestamptz":
		return of(instantCodec, schema.TimestampLTZ, precision)
	case output == "interval" && o.interval == "numeric":
		return of(intervalCodec, schema.BigInt, 0)
	case output == "hstore" && o.hstore == "map":
		return valueType{Codec: hstoreCodec, Type: schema.MapOf(schema.String, schema.String)}
	case output == "hstore", output == "point", output == "enum":
		return valueType{Codec: codec(output), Type: schema.String}
	case output == "geometry", output == "geography":
		return valueType{Codec: geometryCodec, Type: schema.String}
	case output == "array":
		element := o.valueTypeOf(types, t.Element, modifier)
		return valueType{Codec: arrayCodec, Type: schema.ArrayOf(element.Type), Element: &element, Delimiter: types[t.Element].delimiter()}
	default:
		return valueType{Type: schema.String}
	}
}

// numericType takes a precision in the high half, and a scale in the low 11 bits, which may be negative or above the precision.
func numericType(modifier int32) valueType {
	precision, scale := int(modifier>>16), int(modifier<<21>>21)
	digits := max(precision-min(scale, 0), scale)
	if digits > schema.MaxDigits {
		return valueType{Type: schema.String}
	}
	return valueType{Codec: decimalCodec, Type: schema.DecimalOf(digits, max(scale, 0))}
}

// delimiter is what parts the type's values in an array.
func (t catalogType) delimiter() byte { return (t.Delimiter + ",")[0] }
