package schema

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var typeToken = regexp.MustCompile("`(?:[^`]|``)*`|[\\pL\\d_]+|\\S")

// defaultTypes holds each type name with the parameters that it has when none are given.
var defaultTypes = map[string]Type{
	"BOOLEAN": {Kind: Boolean}, "TINYINT": {Kind: TinyInt}, "SMALLINT": {Kind: SmallInt},
	"INT": {Kind: Int}, "INTEGER": {Kind: Int}, "BIGINT": {Kind: BigInt},
	"FLOAT": {Kind: Float}, "DOUBLE": {Kind: Double}, "DECIMAL": DecimalOf(10, 0), "NUMERIC": DecimalOf(10, 0),
	"CHAR": {Kind: Char, Precision: 1}, "VARCHAR": String, "STRING": String,
	"BINARY": {Kind: Binary, Precision: 1}, "VARBINARY": Bytes, "BYTES": Bytes,
	"DATE": {Kind: Date}, "TIME": {Kind: Time}, "TIMESTAMP": {Kind: Timestamp, Precision: 6},
	"TIMESTAMP_LTZ": {Kind: TimestampLTZ, Precision: 6}, "TIMESTAMP_TZ": {Kind: TimestampTZ, Precision: 6},
	"ARRAY": {Kind: Array}, "MAP": {Kind: Map}, "ROW": {Kind: Row}, "VARIANT": {Kind: Variant},
}

// ParseType reads a type as Flink CDC spells it, in any case.
func ParseType(text string) (Type, error) {
	p := typeParser{tokens: typeToken.FindAllString(text, -1)}
	t, err := p.parse(0)
	if err == nil && len(p.tokens) > 0 {
		err = fmt.Errorf("unexpected %q", p.tokens[0])
	}
	if err != nil {
		return Type{}, fmt.Errorf("%s is not a type: %w", Excerpt(text), err)
	}
	return t, nil
}

type typeParser struct{ tokens []string }

func (p *typeParser) next() string {
	if len(p.tokens) == 0 {
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

func (p *typeParser) accept(words ...string) bool {
	for i, word := range words {
		if i >= len(p.tokens) || !strings.EqualFold(p.tokens[i], word) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *typeParser) parse(depth int) (Type, error) {
	if depth > MaxNesting {
		return Type{}, fmt.Errorf("types nest at most %d deep", MaxNesting)
	}
	name := p.next()
	t, known := defaultTypes[strings.ToUpper(name)]
	if !known {
		return Type{}, fmt.Errorf("expected a name such as INT, STRING or DECIMAL(10, 2), found %q", name)
	}
	var err error
	if t.Kind.IsNested() {
		err = p.parseFields(&t, depth)
	} else if p.accept("(") {
		err = p.parseParameters(&t)
	}
	switch {
	case t.Kind == Timestamp && p.accept("WITH", "TIME", "ZONE"):
		t.Kind = TimestampTZ
	case t.Kind == Timestamp && p.accept("WITH", "LOCAL", "TIME", "ZONE"):
		t.Kind = TimestampLTZ
	}
	t.NotNull = p.accept("NOT", "NULL")
	return t, err
}

func (p *typeParser) parseParameters(t *Type) (err error) {
	switch {
	case t.Kind == Decimal:
		if t.Precision, err = p.number("precision", 1, MaxDigits); err == nil && p.accept(",") {
			t.Scale, err = p.number("scale", 0, t.Precision)
		}
	case t.Kind.IsText() || t.Kind.IsBinary():
		t.Precision, err = p.number("length", 0, Unbounded)
	case t.Kind == Time || t.Kind.IsTimestamp():
		t.Precision, err = p.number("precision", 0, 9)
	default:
		err = fmt.Errorf("%s takes no parameters", t.Kind)
	}
	if err == nil && !p.accept(")") {
		err = errors.New(`expected ")"`)
	}
	return err
}

func (p *typeParser) number(what string, least, most int) (int, error) {
	n, err := strconv.Atoi(p.next())
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("the %s must be from %d to %d", what, least, most)
	}
	return n, nil
}

func (p *typeParser) parseFields(t *Type, depth int) error {
	if !p.accept("<") {
		return fmt.Errorf(`expected "<" after %s`, t.Kind)
	}
	for more := true; more; more = p.accept(",") {
		var field Field
		if t.Kind == Row {
			field.Name = p.next()
			if len(field.Name) > 1 && field.Name[0] == '`' {
				field.Name = strings.ReplaceAll(field.Name[1:len(field.Name)-1], "``", "`")
			}
		}
		var err error
		if field.Type, err = p.parse(depth + 1); err != nil {
			return err
		}
		t.Fields = append(t.Fields, field)
	}
	switch {
	case !p.accept(">"):
		return errors.New(`expected ">"`)
	case t.Kind == Array && len(t.Fields) != 1:
		return errors.New("ARRAY takes one type")
	case t.Kind == Map && len(t.Fields) != 2:
		return errors.New("MAP takes two types")
	}
	return nil
}
