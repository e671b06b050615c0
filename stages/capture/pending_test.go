package capture

import (
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/schema/event"
)

func TestRunsPassOnlyThoseOfOtherGroups(t *testing.T) {
	// A letter is a table, and b and c go to one sink table.
	groups := map[byte]string{'a': "A", 'b': "B", 'c': "B", 'x': "", 'y': ""}
	for rows, want := range map[string]string{
		"a1 b2 a3 b4":       "a1a3 b2b4",
		"b1 a2 c3 b4 a5 b6": "b1 a2a5 c3 b4b6",
		"a1 x2 a3 b4 a5":    "a1 x2 a3a5 b4",
		"x1 y2 x3 x4 a5 x6": "x1 y2 x3x4 a5 x6",
	} {
		var batch pending
		for row := range strings.FieldsSeq(rows) {
			batch.addInGroup(event.Run{Schema: event.SchemaRef(row[:1]), Count: 1, Changes: []byte(row)}, groups[row[0]])
		}
		var runs []string
		for _, run := range batch.Runs {
			if runs = append(runs, string(run.Changes)); 2*run.Count != len(run.Changes) {
				t.Errorf("the run %s has the count %d", run.Changes, run.Count)
			}
		}
		if got := strings.Join(runs, " "); got != want {
			t.Errorf("%s became %s, want %s", rows, got, want)
		}
	}
}
