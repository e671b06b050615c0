package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Resync asks capture to copy source tables again, now or at its next run. It returns those that match.
func (p *Pipeline) Resync(ctx context.Context, broker *Broker, tables *schema.Selector, prune bool) (matched []schema.ID, err error) {
	err = p.withRun(ctx, broker, func(run *stream.Run) error {
		status, err := run.CaptureStatus(ctx)
		if err != nil {
			return err
		}
		if len(status.Report.Tables) == 0 {
			return errors.New("the source has reported no table that it can copy again; only mysql can, once the pipeline has run")
		}
		var names []string
		for _, t := range status.Report.Tables {
			if names = append(names, t.Table.String()); !tables.Match(t.Table) {
				continue
			}
			refusal := t.NoResync
			if prune {
				refusal = t.NoPrune
			}
			if refusal != "" {
				return fmt.Errorf("table %s cannot be copied again: %s", t.Table, refusal)
			}
			matched = append(matched, t.Table)
		}
		if len(matched) == 0 {
			return fmt.Errorf("the selector %s matches none of the %d source tables that jetcdc status lists%s",
				schema.Quote(tables.String()), len(names), schema.Suggest(tables.String(), names))
		}
		return run.RequestResync(ctx, ingest.Resync{Selector: tables.String(), Prune: prune}, status.Report.Resynced)
	})
	return matched, err
}

// pruneRequested is for history that only the sink knows of, such as the rows of an adopted table.
func (p *Pipeline) pruneRequested(ctx context.Context, run *stream.Run, sink schema.ID) (bool, error) {
	requests, err := run.Resyncs(ctx)
	if err != nil {
		return false, err
	}
	status, err := run.CaptureStatus(ctx)
	if err != nil {
		return false, err
	}
	for _, request := range requests {
		tables, err := schema.ParseSelector(request.Selector)
		if err != nil {
			return false, err
		}
		for _, t := range status.Report.Tables {
			if sinks, _ := p.router.Sinks(t.Table); request.Prune && tables.Match(t.Table) && slices.Contains(sinks, sink) {
				return true, nil
			}
		}
	}
	return false, nil
}
