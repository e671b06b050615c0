package format

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/jetcdc/jetcdc/schema"
)

// defaultPlaceholder is what Debezium sends for a large value that the database has not logged.
const defaultPlaceholder = "__debezium_unavailable_value"

// setPlaceholder takes the connector's unavailable.value.placeholder, in each spelling that a column's type gives it:
// as text, bytes, an array or an hstore.
func (s *Settings) setPlaceholder(text string) error {
	if digits, isHex := strings.CutPrefix(text, "hex:"); isHex {
		decoded, err := hex.DecodeString(digits)
		if err != nil {
			return errors.New("after hex: come pairs of hexadecimal digits; correct them")
		}
		text = string(decoded)
	}
	if text == "" {
		return errors.New("an empty placeholder cannot be told from empty text; give the connector another")
	}
	raw := []byte(text)
	scalars := []string{text, base64.StdEncoding.EncodeToString(raw), base64.URLEncoding.EncodeToString(raw), hex.EncodeToString(raw)}
	var numbers []string
	for _, b := range raw {
		numbers = append(numbers, fmt.Sprint(int8(b)))
	}
	spellings := []string{fmt.Sprintf("{%q:%[1]q}", text), "[" + strings.Join(numbers, ",") + "]", "[" + strings.Join(numbers, ".0,") + ".0]"}
	for _, item := range append(scalars, nameUUID(raw)) {
		spellings = append(spellings, fmt.Sprintf("[%q]", item))
	}
	s.placeholders = slices.Concat(scalars, spellings)
	return nil
}

// nameUUID is the UUID of version 3 that Java makes of a name alone.
func nameUUID(name []byte) string {
	sum := md5.Sum(name)
	sum[6] = sum[6]&0x0f | 0x30
	sum[8] = sum[8]&0x3f | 0x80
	return uuid.UUID(sum).String()
}

func (s *Settings) isUnavailable(c cell) bool {
	for _, spelling := range s.placeholders {
		if string(c.text) == spelling {
			return true
		}
	}
	return false
}

// takeAbsent gives the new row's columns with a placeholder the old row's value or a remembered one, or else makes them
// absent, so that the sink keeps what it has. It fails where no sink can, unless a rule may leave the column out.
func (t *table) takeAbsent(change *rowChange, m *message, remembered *rememberedRows) error {
	for n := range change.after {
		c := &change.after[n]
		if !c.absent {
			continue
		}
		i := t.place(c.name)
		sinkMayKeep := change.isUpdate && len(t.finders) > 0
		switch {
		case i < 0 && t.settings.isStatic():
		case i >= 0 && change.isUpdate && !change.padded && t.hasOldValue(i, m):
			t.after.values[i] = t.before.values[i]
		case i < 0, slices.Contains(t.finders, i), !sinkMayKeep && t.needs.Rule == "":
			return lacksValue(m.connector, c.name)
		case change.isUpdate:
			t.after.values[i] = remembered.valueOf(t, i)
		default:
			t.after.values[i] = schema.Absent
		}
	}
	return nil
}

// hasOldValue reports whether an update's old row has a column's real value. Where a key changes, PostgreSQL may log only
// that, and Debezium makes up the rest.
func (t *table) hasOldValue(i int, m *message) bool {
	old := t.before.values[i]
	if m.connector != postgres || t.settings.replicaIdentity == fullIdentity {
		return !old.IsNull()
	}
	movesKey := slices.ContainsFunc(t.finders, func(k int) bool { return !t.before.values[k].Identical(t.after.values[k]) })
	isBlank := old.IsNull() || old.Text() == "" && len(old.Items()) == 0
	return !movesKey && !isBlank
}

func lacksValue(from connector, column []byte) error {
	remedy := "have Debezium reselect the column, or leave it out with the connector's column.exclude.list"
	switch {
	case from == postgres || from == "":
		remedy = "give the table REPLICA IDENTITY FULL, or have Debezium reselect the column"
	case from.isMySQL():
		remedy = "set binlog_row_image to FULL"
	}
	return fmt.Errorf("the producer has left the value of %s out; %s", schema.Quote(string(column)), remedy)
}
