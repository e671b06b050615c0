package evolve

import (
	"context"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
)

// learnTaken comes before each batch. Capture puts out none before the sink has stored what it has taken over.
func (s *stage) learnTaken(ctx context.Context) error {
	if s.targets.taken != nil {
		return nil
	}
	taken, err := s.run.AwaitTaken(ctx)
	if err != nil {
		return err
	}
	s.targets.taken = map[schema.ID][]string{}
	for _, table := range taken.Tables {
		s.targets.taken[table.Table] = table.Columns
	}
	return nil
}

// leaveOutWithheld keeps from a table that was taken over the columns which the behaviour has kept from it before.
// Where drops reach the sink, the table may be a later one of that name.
func (ts *targets) leaveOutWithheld(table *schema.Table) {
	had := ts.taken[table.ID]
	if had == nil || ts.policy.Adds() || ts.policy.passesOn(schema.DropTable) {
		return
	}
	table.Columns = slices.DeleteFunc(table.Columns, func(column schema.Column) bool {
		return !slices.Contains(had, column.Name) && !table.IsKey(column.Name)
	})
}
