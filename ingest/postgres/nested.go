package postgres

import (
	"bytes"
	"encoding/json"

	"github.com/jetcdc/jetcdc/schema"
)

// cutItem returns the first item of an array or an hstore, or nil for NULL. An item in quotes has backslashes as escapes.
func cutItem(text []byte, delimiter byte) (item, rest []byte, err error) {
	if len(text) == 0 || text[0] != '"' {
		end := bytes.IndexByte(text, delimiter)
		if end < 0 {
			end = len(text)
		}
		if string(text[:end]) == "NULL" {
			return nil, text[end:], nil
		}
		return text[:end], text[end:], nil
	}
	item = []byte{}
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return item, text[i+1:], nil
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		item = append(item, text[i])
	}
	return nil, nil, errNarrow
}

// splitArray refuses an array with a second dimension, or whose first index is not 1. Any column of an array type may hold one.
func splitArray(text []byte, delimiter byte) (items [][]byte, err error) {
	if len(text) < 2 || text[0] != '{' || text[1] == '{' {
		return nil, errNarrow
	}
	for rest := text[1 : len(text)-1]; len(rest) > 0; rest = rest[min(1, len(rest)):] {
		var item []byte
		if item, rest, err = cutItem(rest, delimiter); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func (v *valueType) decodeArray(text []byte) (schema.Value, error) {
	items, err := splitArray(text, v.Delimiter)
	if err != nil {
		return schema.Null, err
	}
	values := make([]schema.Value, len(items))
	for i, item := range items {
		if item == nil {
			continue
		}
		if values[i], err = v.Element.decode(item); err != nil {
			return schema.Null, errNarrow
		}
	}
	return schema.ItemsValue(values), nil
}

func (v *valueType) decodeHstore(text []byte) (schema.Value, error) {
	var items []schema.Value
	for rest := text; len(rest) > 0; rest = bytes.TrimPrefix(rest, []byte(", ")) {
		key, after, err := cutItem(rest, '=')
		after, hasArrow := bytes.CutPrefix(after, []byte("=>"))
		if err != nil || !hasArrow || key == nil {
			return schema.Null, errNarrow
		}
		var value []byte
		if value, rest, err = cutItem(after, ','); err != nil {
			return schema.Null, err
		}
		items = append(items, schema.BytesValue(key), schema.Null)
		if value != nil {
			items[len(items)-1] = schema.BytesValue(value)
		}
	}
	if v.Type.Kind == schema.Map {
		return schema.ItemsValue(items), nil
	}
	return jsonObject(items)
}

func jsonObject(items []schema.Value) (schema.Value, error) {
	object := map[string]*string{}
	for i := 0; i < len(items); i += 2 {
		object[items[i].Text()] = nil
		if !items[i+1].IsNull() {
			object[items[i].Text()] = new(items[i+1].Text())
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(object)
	return schema.BytesValue(bytes.TrimSpace(text.Bytes())), err
}
