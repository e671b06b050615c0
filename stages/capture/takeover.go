package capture

import (
	"context"
	"errors"
	"fmt"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// awaitTakeOver returns what the sink has taken over for this run, once it has fenced the earlier one, or nil.
// isRetraced says that an earlier Read has passed all stops.
func (s *Stage) awaitTakeOver(ctx context.Context, run *stream.Run, isFirst, isRetraced bool) (*ingest.TakeOver, error) {
	taken, err := run.AwaitTaken(ctx)
	if err != nil || len(taken.Tables) == 0 {
		return nil, err
	}
	if isFirst {
		if err := s.checkTaken(taken.Tables); err != nil {
			return nil, err
		}
	}
	rules := s.Origin.Rules
	if s.TakesOtherRules || !s.Parking.CanCopy {
		rules = ""
	}
	takeOver := ingest.NewTakeOver(taken.Tables, remembering(s.Sinks), rules)
	if isRetraced {
		takeOver.Stops = nil
	}
	return takeOver, nil
}

func (s *Stage) checkTaken(tables []event.TakenTable) error {
	var inexact []schema.ID
	for _, table := range tables {
		position := table.Position
		if position == nil {
			continue
		}
		if position.Place != nil && position.Place.Source != s.Origin.Source {
			return fmt.Errorf("cannot take over table %s: it was written from the source %q, not %q; use the pipeline file that wrote it, or give this pipeline another pipeline.name and other sink tables",
				table.Table, position.Place.Source, s.Origin.Source)
		}
		if position.Inexact || position.Place == nil {
			inexact = append(inexact, table.Table)
		}
	}
	if latest := event.LatestPlace(tables); latest != nil && latest.Selection != s.Origin.Selection && !s.TakesOtherRules {
		return errors.New("cannot take over: the source block chooses other tables or topics than it did for the earlier run, so a sink table could lack a source's rows; " +
			"take over with the earlier choice and edit it afterwards, or add --from-now to go on with the tables as they are")
	}
	if len(inexact) > 0 && !s.Parking.CanCopy {
		return fmt.Errorf("cannot take over the tables %v: they lack some events from before their positions, and this source cannot copy a table; "+
			"run jetcdc reset to read the source again from where its options say", inexact)
	}
	return nil
}
