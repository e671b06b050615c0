package evolve

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/option"
)

// Behaviour is a value of schema.change.behavior.
type Behaviour string

// The behaviours. docs/schema-evolution.md says what each does with each kind of change.
const (
	Lenient   Behaviour = "LENIENT"
	Ignore    Behaviour = "IGNORE"
	Evolve    Behaviour = "EVOLVE"
	TryEvolve Behaviour = "TRY_EVOLVE"
	Exception Behaviour = "EXCEPTION"
)

// Policy says which schema changes reach the sink, and in what form.
type Policy struct {
	Behaviour          Behaviour
	included, excluded []string
	// Tolerance is for dirty records, which are logged whole if logsDirty.
	Tolerance ingest.Tolerance
	logsDirty bool
}

// PipelineOptions declares the policy's keys in the pipeline block.
func (p *Policy) PipelineOptions() []option.Option {
	return []option.Option{
		option.Choice(&p.Behaviour, "schema.change.behavior", Lenient, []Behaviour{Lenient, Ignore, Evolve, TryEvolve, Exception},
			"`LENIENT`, `IGNORE`, `EVOLVE`, `TRY_EVOLVE` or `EXCEPTION`: see [schema evolution](schema-evolution.md)."),
		option.Func("dirty-data.collector.type", "", "`logger` writes each skipped record to the log, whole.", func(text string) error {
			if p.logsDirty = strings.EqualFold(strings.TrimSpace(text), "logger"); !p.logsDirty {
				return fmt.Errorf("there is no %q collector; use logger", text)
			}
			return nil
		}),
		option.Text(new(string), "dirty-data.collector.name", "", "A note for readers."),
	}
}

// SinkOptions declares the policy's keys in the sink block.
func (p *Policy) SinkOptions() []option.Option {
	names := []string{"all", "add", "alter", "create", "drop", "rename", "truncate", "column", "table"}
	for _, kind := range schema.ChangeKinds {
		names = append(names, string(kind))
	}
	return []option.Option{
		option.Choices(&p.included, "include.schema.changes", names, "The kinds or families of schema change that reach the sink. All do by default."),
		option.Choices(&p.excluded, "exclude.schema.changes", names, "The kinds or families that do not, even if they are included."),
	}
}

// Validate checks exclude.schema.changes.
func (p *Policy) Validate() error {
	if !p.admits(schema.CreateTable) {
		return errors.New("it excludes create.table, without which no row can be written; name the other kinds instead")
	}
	return nil
}

// Tolerant reports whether a value that does not fit the sink becomes NULL instead of stopping the pipeline.
func (p *Policy) Tolerant() bool { return p.Behaviour == Ignore || p.Behaviour == TryEvolve }

// admits applies the two lists.
func (p *Policy) admits(kind schema.ChangeKind) bool {
	names := func(entry string) bool {
		if kind == schema.AlterComment && entry == "alter" {
			return false // the family is the column's type alone
		}
		return entry == "all" || entry == string(kind) || slices.Contains(strings.Split(string(kind), "."), entry)
	}
	included := len(p.included) == 0 || kind == schema.CreateTable || slices.ContainsFunc(p.included, names)
	return included && !slices.ContainsFunc(p.excluded, names)
}

// Truncates reports whether a source's truncate empties a sink table that has no other source.
func (p *Policy) Truncates() bool { return p.passesOn(schema.TruncateTable) }

// passesOn reports whether changes of a kind reach the sink as they are.
func (p *Policy) passesOn(kind schema.ChangeKind) bool {
	return (p.Behaviour == Evolve || p.Behaviour == TryEvolve) && p.admits(kind)
}
