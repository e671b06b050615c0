package format

import (
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
)

// checkLogged refuses a padded delete whose row is found by a column outside the key that PostgreSQL has logged.
func (t *table) checkLogged(key []cell) error {
	for _, i := range t.finders {
		name := t.columns[i].Name
		isLogged := func(c cell) bool {
			return name == t.settings.valuePrefix+string(c.name) || name == t.settings.keyPrefix+string(c.name)
		}
		if len(key) > 0 && !t.columns[i].Volatile && !slices.ContainsFunc(key, isLogged) {
			return fmt.Errorf("it is a PostgreSQL delete, which may not have the real value of %s; give the table REPLICA IDENTITY FULL, and set debezium-json.postgres.replica-identity to FULL",
				schema.Quote(name))
		}
	}
	return nil
}

// dropPadding leaves the old row only its key, and reports whether it may now lack values. Without a key all stay,
// and the sink stops unless they find a row. A log finds none, and takes them as they were sent.
func (t *table) dropPadding() (partial bool) {
	if len(t.finders) == 0 {
		return !t.needs.SoftDelete
	}
	for i := range t.columns {
		if !t.columns[i].Volatile && !slices.Contains(t.finders, i) {
			t.before.values[i], partial = schema.Null, true
		}
	}
	return partial
}
