package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jetcdc/jetcdc/schema"
)

// parseCanalTypes reads mysqlType, or else sqlType, which mysqlType may follow.
func parseCanalTypes(p *parser, text []byte) (declarations, error) {
	fields := declarations{}
	if p.canalTypes == mysqlTypes {
		var types map[string]string
		if err := json.Unmarshal(text, &types); err != nil {
			return nil, fmt.Errorf(`its "mysqlType" does not give each column a type's name (%w)`, err)
		}
		for name, spelling := range types {
			fields[name] = p.mysqlType(spelling)
		}
		return fields, nil
	}
	var codes map[string]int
	members := json.NewDecoder(bytes.NewReader(text))
	if err := members.Decode(&codes); err != nil {
		return nil, fmt.Errorf(`its "sqlType" does not give each column a number (%w)`, err)
	}
	var spellings map[string]string
	_ = members.Decode(&spellings) // without them, the codes alone count
	for name, code := range codes {
		fields[name] = cmp.Or(jdbcTypes[code], anyText)
		// Canal gives a TEXT column the code of bytes if the message's last row has NULL in it.
		if fields[name] == latin1 && mysqlText.MatchString(spellings[name]) {
			fields[name] = anyText
		}
	}
	return fields, nil
}

var (
	canalBoolean = ofKind(schema.Boolean, 0).or(ofKind(schema.TinyInt, 0).or(anyNumber))
	canalDecimal = asWritten(schema.DecimalOf(schema.MaxDigits, 18)).or(anyNumber)
	// latin1 reads bytes as Canal writes them: each as the character of that number.
	latin1 = &declaration{typ: schema.Bytes, read: func(c *cell) bool {
		decoded := make([]byte, 0, len(c.text))
		for _, r := range string(c.text) {
			if r > 0xff {
				return false
			}
			decoded = append(decoded, byte(r))
		}
		c.value = schema.BytesValue(decoded)
		return true
	}}
)

var mysqlText = regexp.MustCompile(`(?i)^\s*(tiny|medium|long)?text\b`)

// jdbcTypes are by the codes of java.sql.Types.
var jdbcTypes = map[int]*declaration{
	-7: canalBoolean, 16: canalBoolean,
	-6: integer(schema.TinyInt), 5: integer(schema.SmallInt), 4: integer(schema.Int), -5: integer(schema.BigInt),
	2: canalDecimal, 3: canalDecimal,
	6: ofKind(schema.Float, 0), 7: ofKind(schema.Float, 0), 8: ofKind(schema.Double, 0),
	-2: latin1, -3: latin1, -4: latin1, 2004: latin1,
	91: orZeroDate(ofKind(schema.Date, 0)), 92: ofKind(schema.Time, 6).or(anyText), 93: orZeroDate(ofKind(schema.Timestamp, 6)),
}

func integer(kind schema.Kind) *declaration { return ofKind(kind, 0).or(anyNumber) }

var mysqlDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?$`)

// orZeroDate reads as NULL the dates that only MySQL has, such as 0000-00-00 and 2021-02-30.
func orZeroDate(d *declaration) *declaration {
	return d.or(&declaration{typ: d.typ, read: func(c *cell) bool {
		if c.value = schema.Null; !mysqlDate.Match(c.text) {
			return false
		}
		_, err := time.Parse(time.DateOnly, string(c.text[:len(time.DateOnly)]))
		return err != nil
	}})
}

var mysqlSpelling = regexp.MustCompile(`^\s*(\w*)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?`)

var mysqlIntegers = map[string][2]schema.Kind{
	"tinyint": {schema.TinyInt, schema.SmallInt}, "smallint": {schema.SmallInt, schema.Int}, "mediumint": {schema.Int, schema.Int},
	"int": {schema.Int, schema.BigInt}, "integer": {schema.Int, schema.BigInt}, "year": {schema.Int, schema.Int}, "bigint": {schema.BigInt, schema.BigInt},
}

// mysqlType maps a type as the mysql source does, but for lengths.
func (p *parser) mysqlType(spelling string) *declaration {
	spelling = strings.ToLower(spelling)
	match := mysqlSpelling.FindStringSubmatch(spelling)
	size, _ := strconv.Atoi(match[2])
	scale, _ := strconv.Atoi(match[3])
	unsigned := strings.Contains(spelling, "unsigned") || strings.Contains(spelling, "zerofill")
	switch name := match[1]; name {
	case "tinyint", "smallint", "mediumint", "int", "integer", "year", "bigint":
		switch {
		case name == "tinyint" && size == 1 && !unsigned && p.tinyIsBoolean:
			return canalBoolean
		case name == "bigint" && unsigned:
			return asWritten(schema.DecimalOf(20, 0))
		case unsigned:
			return integer(mysqlIntegers[name][1])
		}
		return integer(mysqlIntegers[name][0])
	case "bool", "boolean":
		return canalBoolean
	case "bit":
		if size <= 1 {
			return canalBoolean
		}
		return integer(schema.BigInt)
	case "float":
		return ofKind(schema.Float, 0)
	case "double", "real":
		return ofKind(schema.Double, 0)
	case "decimal", "numeric":
		switch {
		case size > schema.MaxDigits:
			return anyText
		case size == 0 || scale > size:
			return anyNumber
		}
		return asWritten(schema.DecimalOf(size, scale)).or(anyNumber)
	case "date":
		return orZeroDate(ofKind(schema.Date, 0))
	case "time":
		return ofKind(schema.Time, min(size, 6)).or(anyText)
	case "datetime", "timestamp":
		if name == "timestamp" && !p.timestampIsWallClock {
			return orZeroDate(p.inZone(min(size, 6)))
		}
		return orZeroDate(ofKind(schema.Timestamp, min(size, 6)))
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return latin1
	default:
		return anyText
	}
}

// inZone declares an instant that is written as a wall clock.
func (p *parser) inZone(precision int) *declaration {
	return &declaration{typ: schema.Type{Kind: schema.TimestampLTZ, Precision: precision}, read: func(c *cell) bool {
		at, err := time.ParseInLocation(time.DateTime, string(c.text), p.zone)
		c.value = schema.InstantValue(at)
		return err == nil
	}}
}
