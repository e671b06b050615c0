package postgres

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jetcdc/jetcdc/schema"
)

// sqlKind is a type of the server without its parameters, as statements spell it.
type sqlKind string

const (
	sqlBoolean     sqlKind = "boolean"
	sqlSmallint    sqlKind = "smallint"
	sqlInteger     sqlKind = "integer"
	sqlBigint      sqlKind = "bigint"
	sqlReal        sqlKind = "real"
	sqlDouble      sqlKind = "double precision"
	sqlNumeric     sqlKind = "numeric"
	sqlText        sqlKind = "text"
	sqlVarchar     sqlKind = "varchar"
	sqlChar        sqlKind = "char"
	sqlBytea       sqlKind = "bytea"
	sqlDate        sqlKind = "date"
	sqlTime        sqlKind = "time"
	sqlTimestamp   sqlKind = "timestamp"
	sqlTimestampTZ sqlKind = "timestamptz"
	sqlJSON        sqlKind = "json"
	sqlJSONB       sqlKind = "jsonb"
	sqlUUID        sqlKind = "uuid"
)

// heldKinds has what each of the server's types holds.
var heldKinds = map[sqlKind]schema.Kind{
	sqlBoolean: schema.Boolean, sqlSmallint: schema.SmallInt, sqlInteger: schema.Int, sqlBigint: schema.BigInt,
	sqlReal: schema.Float, sqlDouble: schema.Double, sqlNumeric: schema.Decimal,
	sqlText: schema.VarChar, sqlVarchar: schema.VarChar, sqlChar: schema.Char, sqlUUID: schema.Char, sqlBytea: schema.VarBinary,
	sqlDate: schema.Date, sqlTime: schema.Time, sqlTimestamp: schema.Timestamp, sqlTimestampTZ: schema.TimestampLTZ,
	sqlJSON: schema.Variant, sqlJSONB: schema.Variant,
}

const (
	unlimited    = -1
	microseconds = 6
)

// sqlType is the type of a column in the server. A domain counts as its base type.
type sqlType struct {
	// kind is the whole spelling of a type that is not among heldKinds.
	kind sqlKind
	// length is the characters of text, the digits of a number, or the fractional digits of a time.
	length, scale   int
	isArray, isEnum bool
	// holdsMillis says that the server cuts a time to milliseconds, although the type does not tell.
	holdsMillis bool
}

func plainType(kind sqlKind) sqlType { return sqlType{kind: kind, length: unlimited} }

func (t sqlType) String() string {
	spelling := string(t.kind)
	switch {
	case t.length == unlimited:
	case t.kind == sqlNumeric:
		spelling += fmt.Sprintf("(%d,%d)", t.length, t.scale)
	default:
		spelling += fmt.Sprintf("(%d)", t.length)
	}
	if t.isArray {
		spelling += "[]"
	}
	return spelling
}

// unbounded is the type without its parameters. A cast to it cuts nothing, whereas one to varchar(5) does so silently.
func (t sqlType) unbounded() sqlType {
	if t.kind == sqlChar {
		t.kind = sqlText
	}
	t.length = unlimited
	return t
}

func (t sqlType) element() sqlType {
	t.isArray = false
	return t
}

// isText is true of the types that take any text, if it is short enough.
func (t sqlType) isText() bool {
	return !t.isArray && (t.kind == sqlText || t.kind == sqlVarchar || t.kind == sqlChar)
}

func (t sqlType) isInteger() bool { return !t.isArray && heldKinds[t.kind].IsInteger() }

// isNumericFor reports whether t is a numeric that holds all values of a type. held cannot tell, since a numeric may have
// more digits than a decimal, or no limit.
func (t sqlType) isNumericFor(number schema.Type) bool {
	isExact := number.Kind.IsInteger() || number.Kind == schema.Decimal
	return t.kind == sqlNumeric && !t.isArray && isExact && decimalWithin(t, number).Covers(number)
}

// held returns the type of the values that t holds. Its kind is 0 if there is none.
func (t sqlType) held() schema.Type {
	held := schema.Type{Kind: heldKinds[t.kind], Precision: t.length, Scale: t.scale}
	switch {
	case t.isArray:
		return schema.ArrayOf(t.element().held())
	case t.length != unlimited:
	case held.Kind.IsText(), held.Kind.IsBinary():
		held.Precision = schema.Unbounded
	case held.Kind == schema.Time, held.Kind.IsTimestamp():
		held.Precision = microseconds
	default:
		held.Precision = 0
	}
	return held
}

var (
	typeParameters = regexp.MustCompile(`\((\d+)(?:,(\d+))?\)`)
	longSpellings  = map[string]sqlKind{
		"character varying": sqlVarchar, "character": sqlChar, "time without time zone": sqlTime,
		"timestamp without time zone": sqlTimestamp, "timestamp with time zone": sqlTimestampTZ,
	}
)

// parseType reads what the server's format_type prints.
func parseType(spelling string, isEnum bool) sqlType {
	name, isArray := strings.CutSuffix(typeParameters.ReplaceAllString(spelling, ""), "[]")
	t := sqlType{kind: sqlKind(name), length: unlimited, isArray: isArray}
	if short, isLong := longSpellings[name]; isLong {
		t.kind = short
	}
	if heldKinds[t.kind] == 0 {
		return sqlType{kind: sqlKind(spelling), length: unlimited, isEnum: isEnum}
	}
	if parameters := typeParameters.FindStringSubmatch(spelling); parameters != nil {
		t.length, _ = strconv.Atoi(parameters[1]) // the pattern takes only digits
		t.scale, _ = strconv.Atoi(parameters[2])  // and no scale is 0
	}
	return t
}

var postgresKinds = map[schema.Kind]sqlKind{
	schema.Boolean: sqlBoolean, schema.TinyInt: sqlSmallint, schema.SmallInt: sqlSmallint, schema.Int: sqlInteger, schema.BigInt: sqlBigint,
	schema.Float: sqlReal, schema.Double: sqlDouble, schema.Char: sqlText, schema.VarChar: sqlText, schema.Binary: sqlBytea, schema.VarBinary: sqlBytea,
	schema.Date: sqlDate, schema.Time: sqlTime, schema.Timestamp: sqlTimestamp, schema.TimestampLTZ: sqlTimestampTZ,
}

// postgresType gives text no limit, since a length only describes a column. It takes json and not jsonb, which would
// reorder a map and drop a key that comes twice.
func postgresType(t schema.Type) sqlType {
	if t.Kind == schema.Decimal {
		return sqlType{kind: sqlNumeric, length: t.Precision, scale: t.Scale}
	}
	if t.Kind == schema.Array {
		if array := postgresType(t.Fields[0].Type); !array.isArray && array.kind != sqlJSON {
			array.isArray = true
			return array
		}
	}
	if kind, isScalar := postgresKinds[t.Kind]; isScalar {
		return plainType(kind)
	}
	return plainType(sqlJSON)
}

// storedType is what a type becomes in the sink. The server keeps an instant, and not the offset that it was given at.
func storedType(t schema.Type) schema.Type {
	if t.Kind == schema.TimestampTZ {
		t.Kind = schema.TimestampLTZ
	}
	return t.Nullable()
}

// typeOf returns the type of a new column.
func (s *Sink) typeOf(stored schema.Type) sqlType {
	if s.isHologres() {
		return s.hologres.typeOf(stored)
	}
	return postgresType(stored)
}

// mayBeKey reports whether a primary key can have a column of a type. Other key columns become text.
func (s *Sink) mayBeKey(t sqlType) bool {
	kind := heldKinds[t.kind]
	if s.isHologres() && (t.isArray || kind.IsFloating() || kind == schema.Decimal) {
		return false
	}
	return kind != schema.Variant
}

// altersInPlace reports whether the server can widen a column by itself, with every value as it was.
func (s *Sink) altersInPlace(from, to sqlType) bool {
	isLongerText := from.kind == sqlVarchar && (to.kind == sqlText || to.kind == sqlVarchar)
	isWiderNumber := from.held().Kind.IsNumber() && to.held().Kind.IsNumber() && !s.isHologres()
	return (isLongerText && !from.isArray || isWiderNumber) && to.held().Covers(from.held())
}
