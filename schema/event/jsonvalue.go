package event

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jetcdc/jetcdc/schema"
)

// AppendJSONValue appends a value in its JSON form. Decimals are strings, so that no reader rounds them.
func AppendJSONValue(out []byte, t *schema.Type, v schema.Value) []byte {
	switch {
	case v.IsNull(), t.Kind <= schema.BigInt, t.Kind == schema.Variant:
		return schema.AppendFormat(out, t, v)
	case t.Kind.IsFloating() && !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0):
		return schema.AppendFormat(out, t, v)
	case t.Kind == schema.Array:
		out = append(out, '[')
		for i, item := range v.Items() {
			out = AppendJSONValue(appendComma(out, i), t.ItemType(i), item)
		}
		return append(out, ']')
	case t.Kind == schema.Row:
		out = append(out, '{')
		for i, item := range v.Items() {
			out = appendMember(appendComma(out, i), t.Fields[i].Name, t.ItemType(i), item)
		}
		return append(out, '}')
	case t.Kind == schema.Map:
		out = append(out, '{')
		for i, items := 0, v.Items(); i < len(items); i += 2 {
			out = appendMember(appendComma(out, i), keyText(t.ItemType(i), items[i]), t.ItemType(i+1), items[i+1])
		}
		return append(out, '}')
	default:
		return appendJSON(out, scalarText(t, v))
	}
}

func scalarText(t *schema.Type, v schema.Value) string {
	switch t.Kind {
	case schema.Time:
		return time.Unix(0, v.Int()).UTC().Format("15:04:05.999999999")
	case schema.Timestamp:
		return v.Time().Format("2006-01-02T15:04:05.999999999")
	case schema.TimestampLTZ, schema.TimestampTZ:
		if _, _, offset := v.Unix(); offset%60 == 0 {
			return v.Time().Format(time.RFC3339Nano)
		}
	}
	return schema.Format(*t, v)
}

func keyText(t *schema.Type, key schema.Value) string {
	if t.Kind.IsNested() || key.IsNull() {
		return string(AppendJSONValue(nil, t, key))
	}
	return scalarText(t, key)
}

func appendComma(out []byte, i int) []byte {
	if i > 0 {
		return append(out, ',')
	}
	return out
}

func appendMember(out []byte, name string, t *schema.Type, v schema.Value) []byte {
	return AppendJSONValue(append(appendJSON(out, name), ':'), t, v)
}

// appendJSON is for values that always encode.
func appendJSON[T any](out []byte, value T) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

// members are the members of a JSON object, in order.
type members []member

type member struct {
	name  string
	value json.RawMessage
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *members) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return err
	} else if opening != json.Delim('{') {
		return fmt.Errorf("expected an object, found %s", schema.Excerpt(string(data)))
	}
	*m = members{}
	seen := map[json.Token]bool{}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		if seen[name] {
			return fmt.Errorf("%q is given twice", name)
		}
		seen[name] = true
		next := member{name: fmt.Sprint(name)}
		if err := decoder.Decode(&next.value); err != nil {
			return err
		}
		*m = append(*m, next)
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (m members) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, next := range m {
		out = append(append(appendJSON(appendComma(out, i), next.name), ':'), next.value...)
	}
	return append(out, '}'), nil
}

// ParseJSONValue reads a value in its JSON form.
func ParseJSONValue(t *schema.Type, raw json.RawMessage) (schema.Value, error) {
	text := string(raw)
	switch {
	case text == "null":
		return schema.Null, nil
	case t.Kind.IsNested():
		items, err := parseJSONItems(t, raw)
		return schema.ItemsValue(items), err
	case strings.HasPrefix(text, `"`) && t.Kind != schema.Variant:
		if err := json.Unmarshal(raw, &text); err != nil {
			return schema.Null, err
		}
	}
	return schema.Parse(*t, text)
}

func parseJSONItems(t *schema.Type, raw json.RawMessage) ([]schema.Value, error) {
	var parts []json.RawMessage
	if t.Kind == schema.Array {
		if json.Unmarshal(raw, &parts) != nil {
			return nil, fmt.Errorf("expected an array, found %s", schema.Excerpt(string(raw)))
		}
	} else {
		var object members
		if err := json.Unmarshal(raw, &object); err != nil {
			return nil, err
		}
		if t.Kind == schema.Row {
			return parseJSONRow(t.FieldsAsTable(), object)
		}
		for _, entry := range object {
			key := json.RawMessage(entry.name)
			if kind := t.ItemType(0).Kind; !kind.IsNested() && kind != schema.Variant {
				key = appendJSON(nil, entry.name)
			}
			parts = append(parts, key, entry.value)
		}
	}
	items := make([]schema.Value, len(parts))
	for i, part := range parts {
		var err error
		if items[i], err = ParseJSONValue(t.ItemType(i), part); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// parseJSONRow reads an object as a row. A column that it lacks is NULL.
func parseJSONRow(table *schema.Table, object members) ([]schema.Value, error) {
	row := make([]schema.Value, len(table.Columns))
	for _, next := range object {
		i := table.Index(next.name)
		if i < 0 {
			return nil, fmt.Errorf("there is no column %s%s", schema.Quote(next.name), schema.Suggest(next.name, table.Names()))
		}
		var err error
		if row[i], err = ParseJSONValue(&table.Columns[i].Type, next.value); err != nil {
			return nil, fmt.Errorf("column %s: %w", schema.Quote(next.name), err)
		}
	}
	return row, nil
}
