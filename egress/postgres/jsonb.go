package postgres

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
)

var (
	errNULInJSON = errors.New(`a JSON text has \u0000, which jsonb cannot store; change the column to json`)
	errKeyTwice  = errors.New("a JSON object has a key twice, of which jsonb keeps one; change the column to json")
	errVastJSON  = errors.New("a JSON number is beyond what jsonb stores; change the column to json")
)

// canonicalJSON spells alike the documents that a jsonb column does not tell apart. It refuses one of which such a
// column would lose a part. The text must be JSON.
func canonicalJSON(text []byte) (string, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return canonicalValue(decoder)
}

func canonicalValue(decoder *json.Decoder) (string, error) {
	token, err := decoder.Token()
	if err != nil {
		return "", err
	}
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return canonicalObject(decoder)
		}
		return canonicalArray(decoder)
	case json.Number:
		const vastExponent = 131072
		number, err := decimal.NewFromString(token.String())
		if err != nil || max(number.Exponent(), -number.Exponent()) > vastExponent {
			return "", errVastJSON
		}
		return number.String(), nil
	case string:
		if strings.ContainsRune(token, 0) {
			return "", errNULInJSON
		}
		return strconv.Quote(token), nil
	case bool:
		return strconv.FormatBool(token), nil
	default:
		return "null", nil
	}
}

func canonicalArray(decoder *json.Decoder) (string, error) {
	var items []string
	for decoder.More() {
		item, err := canonicalValue(decoder)
		if err != nil {
			return "", err
		}
		items = append(items, item)
	}
	_, err := decoder.Token()
	return "[" + list(items) + "]", err
}

func canonicalObject(decoder *json.Decoder) (string, error) {
	members := map[string]string{}
	for decoder.More() {
		key, err := canonicalValue(decoder)
		if err != nil {
			return "", err
		}
		value, err := canonicalValue(decoder)
		if err != nil {
			return "", err
		}
		if members[key] != "" {
			return "", errKeyTwice
		}
		members[key] = fmt.Sprintf("%s: %s", key, value)
	}
	_, err := decoder.Token()
	return "{" + list(slices.Sorted(maps.Values(members))) + "}", err
}
