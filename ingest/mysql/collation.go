package mysql

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/mysql/cascade"
)

// A foreign key compares text by its collation, which only the server knows. It gives each text a weight, and equal
// texts equal weights. In most collations, that of printable ASCII is its characters' weights in a row, and so costs no query.

const firstPrintable, lastPrintable = ' ', '~'

type collation struct {
	charset, name string
	// pads says that trailing spaces do not count.
	pads bool
	// printable has the weight of each such character, or is nil if they do not add up.
	printable [][]byte
}

func (c *cascades) collation(charset, name string) (*collation, error) {
	if known := c.collations[name]; known != nil {
		return known, nil
	}
	found, conn := &collation{charset: charset, name: name}, c.r.conn
	rows, err := conn.query(fmt.Sprintf("SELECT CONVERT('a' USING %[1]s) COLLATE `%[2]s` = CONVERT('a ' USING %[1]s), LENGTH(CONVERT('a' USING %[1]s))", charset, name))
	if err != nil {
		return nil, err
	}
	found.pads = rows[0][0] == "1"
	if isOneByte := rows[0][1] == "1"; isOneByte {
		if found.printable, err = found.weighPrintable(conn); err != nil {
			return nil, err
		}
	}
	c.collations[name] = found
	return found, nil
}

// weighPrintable tries every pair, since a language may sort two letters as one. A last letter keeps spaces from trailing.
func (l *collation) weighPrintable(conn *connection) ([][]byte, error) {
	const count, last = lastPrintable - firstPrintable + 1, '0'
	texts := [][]byte{{last}}
	for a := range byte(count) {
		texts = append(texts, []byte{firstPrintable + a, last})
	}
	for pair := range count * count {
		texts = append(texts, []byte{byte(firstPrintable + pair/count), byte(firstPrintable + pair%count), last})
	}
	weights, err := l.ask(conn, texts)
	if err != nil {
		return nil, err
	}
	end, singles, pairs := weights[0], weights[1:1+count], weights[1+count:]
	for i := range singles {
		singles[i] = bytes.TrimSuffix(singles[i], end)
	}
	for pair, weight := range pairs {
		if !bytes.Equal(weight, slices.Concat(singles[pair/count], singles[pair%count], end)) {
			return nil, nil
		}
	}
	return singles, nil
}

func (l *collation) ask(conn *connection, texts [][]byte) (weights [][]byte, err error) {
	const mostColumns = 500
	form := "WEIGHT_STRING(_%s x'%x' COLLATE `%s`) AS w"
	if l.pads {
		form = "WEIGHT_STRING(RTRIM(_%s x'%x') COLLATE `%s`) AS w"
	}
	for some := range slices.Chunk(texts, mostColumns) {
		list := make([]string, len(some))
		for i, text := range some {
			list[i] = fmt.Sprintf(form, l.charset, text, l.name)
		}
		rows, err := conn.query("SELECT " + strings.Join(list, ", "))
		if err != nil {
			return nil, err
		}
		for _, weight := range rows[0] {
			weights = append(weights, append([]byte{}, weight...))
		}
	}
	return weights, nil
}

// weigh gives the values their weights.
func (l *collation) weigh(conn *connection, values []*cascade.Value) error {
	var asked []*cascade.Value
	var texts [][]byte
	for _, value := range values {
		if value.Weight = l.addUp(value.Data); value.Weight == nil {
			asked = append(asked, value)
			texts = append(texts, value.Data)
		}
	}
	weights, err := l.ask(conn, texts)
	for i, weight := range weights {
		asked[i].Weight = l.unpadded(weight)
	}
	return err
}

// addUp returns nil for a text that the server must weigh.
func (l *collation) addUp(text []byte) []byte {
	if l.printable == nil {
		return nil
	}
	weight := make([]byte, 0, 2*len(text))
	for _, c := range text {
		if c < firstPrintable || c > lastPrintable {
			return nil
		}
		weight = append(weight, l.printable[c-firstPrintable]...)
	}
	return l.unpadded(weight)
}

// unpadded drops what weighs as trailing spaces, as a no-break space may.
func (l *collation) unpadded(weight []byte) []byte {
	for found := l.pads && l.printable != nil && len(l.printable[0]) > 0; found; {
		weight, found = bytes.CutSuffix(weight, l.printable[0])
	}
	return weight
}

// weigh gives weights to the texts that foreign keys compare. A row may be nil.
func (c *cascades) weigh(t *linkedTable, rows []cascade.Row) error {
	for i, column := range t.Columns {
		if column.Collation == "" {
			continue
		}
		var values []*cascade.Value
		for _, row := range rows {
			if row != nil && row[i].Data != nil {
				values = append(values, &row[i])
			}
		}
		found, err := c.collation(t.Definition.Columns[t.places[i]].Charset, column.Collation)
		if err != nil {
			return err
		}
		if err := found.weigh(c.r.conn, values); err != nil {
			return err
		}
	}
	return nil
}
