package format

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// unavailable is what Debezium sends for a large value that the database has not logged, in each spelling that the
// column's type gives it: as text, bytes, an array or an hstore.
var unavailable = func() []string {
	const text, asUUID = "__debezium_unavailable_value", "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
	scalars := []string{text, base64.StdEncoding.EncodeToString([]byte(text)), hex.EncodeToString([]byte(text))}
	numbers := strings.Fields(strings.Trim(fmt.Sprintf("%d", []byte(text)), "[]"))
	spellings := []string{fmt.Sprintf("{%q:%[1]q}", text), "[" + strings.Join(numbers, ",") + "]", "[" + strings.Join(numbers, ".0,") + ".0]"}
	for _, item := range append(scalars, asUUID) {
		spellings = append(spellings, fmt.Sprintf("[%q]", item))
	}
	return slices.Concat(scalars, spellings)
}()

func isUnavailable(c cell) bool {
	for _, spelling := range unavailable {
		if string(c.text) == spelling {
			return true
		}
	}
	return false
}
