package postgres

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/egress/sinktest"
	"github.com/jetcdc/jetcdc/schema"
)

var histories = flag.Int("histories", 1, "the random histories of each kind of table in the conformance suite")

// contents reads a table with plain SQL.
func (f *fixture) contents(table *schema.Table, _ string) (contents sinktest.Contents) {
	name := `d."` + strings.ReplaceAll(table.ID.Name, `"`, `""`) + `"`
	if f.sql("SELECT to_regclass($name$" + name + "$name$)")[0] == "" {
		return contents
	}
	for _, text := range f.sql("SELECT jsonb_strip_nulls(to_jsonb(t)) FROM " + name + " t") {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		var values map[string]any
		f.must(decoder.Decode(&values))
		cells := sinktest.Cells{}
		for column, value := range values {
			cells[column] = fmt.Sprint(value)
		}
		contents.Rows = append(contents.Rows, cells)
	}
	f.must(json.Unmarshal([]byte(f.sql("SELECT record::json->'state' FROM jetcdc.jetcdc_marks")[0]), &contents.State))
	if len(contents.State.Bounds()) == 0 {
		f.expect("SELECT count(*) FROM jetcdc.jetcdc_eras", "0")
	}
	f.expectNoHelperTables()
	return contents
}

func (f *fixture) expectNoHelperTables() {
	f.Helper()
	f.expect("SELECT relname FROM pg_class WHERE relkind = 'r' AND relname ~ '^jetcdc_[0-9a-f]{16}_'")
}

func TestConformance(t *testing.T) {
	for _, connector := range []egress.Connector{Connector, Hologres} {
		t.Run(connector.Type, sinktest.Suite{Connector: connector, Histories: *histories, New: func(t *testing.T) sinktest.Subject {
			f := newFixture(t, connector)
			return sinktest.Subject{Sink: f.sink, TakeOver: f.sink.takeOver, Read: f.contents}
		}}.Run)
	}
}
