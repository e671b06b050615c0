package mysql

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// With binlog_row_value_options=PARTIAL_JSON, an update logs a document as a list of differences, of which the library
// returns only the first. They are applied here to the old document's text, which leaves every other value as it is spelled.

var (
	errNoSuchPath = errors.New("a JSON difference does not fit its document")
	// pathLeg is a member by its bare or quoted name, or an array's cell counted from the start or the end.
	pathLeg = regexp.MustCompile(`^(?s:\.([^."\[]+)|\.("(?:[^"\\]|\\.)*")|\[(last)?-?(\d*)\])`)
)

// applyDiffs returns a document after the logged differences.
func (l *rowImages) applyDiffs(document, diffs []byte) (_ []byte, err error) {
	document = normalJSON(document, true)
	for len(diffs) > 0 && err == nil {
		diff := jsonDiff{operation: replication.JsonDiffOperation(diffs[0])}
		var path, value []byte
		if path, diffs, err = cutCounted(diffs[1:]); err != nil {
			return nil, err
		}
		if diff.operation != replication.JsonDiffOperationRemove {
			if value, diffs, err = cutCounted(diffs); err != nil {
				return nil, err
			}
			const lengthSize = 4
			stored := append(binary.LittleEndian.AppendUint32(nil, uint32(len(value))), value...)
			if diff.value, err = l.spellByLibrary(mysql.MYSQL_TYPE_JSON, lengthSize, stored); err != nil {
				return nil, err
			}
		}
		document, err = diff.apply(document, bytes.TrimPrefix(path, []byte("$")))
	}
	return document, err
}

// cutCounted splits off bytes that follow their count.
func cutCounted(data []byte) (counted, rest []byte, err error) {
	var head [9]byte
	copy(head[:], data)
	count, _, size := mysql.LengthEncodedInt(head[:])
	if size > len(data) || count > uint64(len(data)-size) {
		return nil, nil, errCutShort
	}
	return data[size:][:count], data[size:][count:], nil
}

type jsonDiff struct {
	operation replication.JsonDiffOperation
	value     []byte
}

// apply returns a document with the difference made at the path.
func (d *jsonDiff) apply(document, path []byte) ([]byte, error) {
	if len(path) == 0 && d.operation == replication.JsonDiffOperationReplace {
		return d.value, nil
	}
	document = bytes.TrimSpace(document)
	leg := pathLeg.FindSubmatch(path)
	if leg == nil || len(document) < len("[]") {
		return nil, errNoSuchPath
	}
	items := splitJSON(document[1:len(document)-1], ',')
	var at int
	var found bool
	// label is what stands before the item's value.
	var label []byte
	switch isMember := path[0] == '.'; {
	case isMember && document[0] == '{':
		name := leg[2]
		if name == nil {
			name = slices.Concat([]byte(`"`), leg[1], []byte(`"`))
		}
		at, found = slices.BinarySearchFunc(items, name, func(item, name []byte) int { return compareMembers(splitJSON(item, ':')[0], name) })
		if found {
			name = splitJSON(items[at], ':')[0]
		}
		label = slices.Concat(name, []byte(":"))
	case !isMember && document[0] == '[':
		at, _ = strconv.Atoi(string(leg[4])) // [last] has no number
		if leg[3] != nil {
			at = len(items) - 1 - at
		}
		found = 0 <= at && at < len(items)
		at = min(max(at, 0), len(items))
	default:
		return nil, errNoSuchPath
	}

	switch rest := path[len(leg[0]):]; {
	case len(rest) == 0 && d.operation == replication.JsonDiffOperationInsert && (label == nil || !found):
		items = slices.Insert(items, at, slices.Concat(label, d.value))
	case !found:
		return nil, errNoSuchPath
	case len(rest) == 0 && d.operation == replication.JsonDiffOperationRemove:
		items = slices.Delete(items, at, at+1)
	default:
		changed, err := d.apply(items[at][len(label):], rest)
		if err != nil {
			return nil, err
		}
		items[at] = slices.Concat(label, changed)
	}
	return slices.Concat(document[:1], bytes.Join(items, []byte(",")), document[len(document)-1:]), nil
}

// compareMembers orders quoted names as the server does: the shorter first.
func compareMembers(a, b []byte) int {
	var first, second string
	_ = json.Unmarshal(a, &first) // both are the server's spelling of a string
	_ = json.Unmarshal(b, &second)
	return cmp.Or(cmp.Compare(len(first), len(second)), cmp.Compare(first, second))
}

// splitJSON cuts text at each separator that is in no string, array or object.
func splitJSON(text []byte, separator byte) (parts [][]byte) {
	start, depth, inString := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
		case c == separator && depth == 0:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	if len(text) == 0 {
		return nil
	}
	return append(parts, text[start:])
}
