package edits

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/jetcdc/jetcdc/schema"
)

// refusal names every table for which the operator has chosen no way that is open, and the commands that would.
// It is nil if there is none.
func (e *edit) refusal() error {
	var problems, toResync, toPrune, toLeave []string
	for _, t := range e.tables {
		// The sink has no rows of a table that has not been delivered, so leaving them is no choice.
		if !t.needsChoice || t.isMet(t.request, e.FromNow || !t.delivered) {
			continue
		}
		problems = append(problems, "  "+t.describe())
		if selector := schema.SelectorOf(t.id, e.known); t.allows(byCopy) && t.needsPrune {
			toPrune = append(toPrune, selector)
		} else if t.allows(byCopy) {
			toResync = append(toResync, selector)
		}
		if t.allows(fromNow) && t.request == nil {
			toLeave = append(toLeave, t.id.String())
		}
	}
	if problems == nil {
		return nil
	}
	lines := append([]string{"the edited rules change the result of"}, problems...)
	if toResync != nil {
		lines = append(lines, "To copy them again at the next run:", "  "+e.ResyncLine(strings.Join(toResync, ",")))
	}
	if toPrune != nil {
		lines = append(lines, "To copy them again at the next run, and remove the kept rows from their sink tables:", "  "+e.ResyncLine(strings.Join(toPrune, ","), "--prune"))
	}
	if len(toLeave) == len(problems) {
		lines = append(lines, "To leave the rows that the sink has as they are, run with --from-now.")
	} else if len(toLeave) > 0 {
		lines = append(lines, fmt.Sprintf("To leave the rows of %s in the sink as they are, run with --from-now.", strings.Join(toLeave, ", ")))
	}
	for i := range lines {
		lines[i] = strings.Map(schema.Harmless, lines[i])
	}
	return errors.New(strings.Join(lines, "\n"))
}

// describe names a table, and the reasons against any way.
func (t *editedTable) describe() string {
	switch {
	case !t.allows(fromNow) && !t.allows(byCopy):
		reason := cmp.Or(t.closed[everyWay], t.closed[fromNow]+", and "+t.closed[byCopy])
		return fmt.Sprintf("%s: %s; route it to a new sink table", t.id, reason)
	case !t.allows(fromNow):
		return fmt.Sprintf("%s: %s", t.id, t.closed[fromNow])
	case !t.allows(byCopy):
		return fmt.Sprintf("%s: %s", t.id, t.closed[byCopy])
	default:
		return t.id.String()
	}
}
