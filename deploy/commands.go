package deploy

import (
	"context"
	"fmt"
	"time"

	"github.com/jetcdc/jetcdc/deploy/broker"
	"github.com/jetcdc/jetcdc/deploy/check"
	"github.com/jetcdc/jetcdc/deploy/status"
	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/stages/capture"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Check finds what would go wrong in a run of a pipeline file, and changes nothing.
func Check(ctx context.Context, path string, server *broker.Broker, options check.Options) *check.Report {
	return check.File(ctx, path, Connectors, server, options)
}

// Status reads the pipeline's state, and changes nothing.
func (p *Pipeline) Status(ctx context.Context, server *broker.Broker) (gathered *status.Status, err error) {
	err = server.WithRun(ctx, p.Name, func(run *stream.Run) (err error) {
		gathered, err = status.Gather(ctx, p.Name, run)
		return err
	})
	if err != nil {
		return nil, err
	}
	source, _ := p.SourceConnector() // the state is shown whatever the file has become
	gathered.LogName = source.LogName
	p.askRetained(ctx, gathered)
	return gathered, nil
}

// askRetained asks the source's server, since what is stored is only as new as capture's last run. That stands if the server does not answer.
func (p *Pipeline) askRetained(ctx context.Context, gathered *status.Status) {
	const timeout = 2 * time.Second
	connector, err := p.SourceConnector()
	if err != nil || connector.New(ingest.Setup{}).Retained == nil {
		return
	}
	source, err := p.ConfigureSource(ingest.Setup{})
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if bytes, err := source.Retained(ctx); err == nil {
		gathered.Retained = &bytes
	}
}

// Reset makes the pipeline's next run a stateless start, or else a take-over, which needs what the source has made on its server.
func (p *Pipeline) Reset(ctx context.Context, server *broker.Broker, forTakeOver bool) error {
	connector, err := p.SourceConnector()
	releases := err == nil && connector.New(ingest.Setup{}).Release != nil && !forTakeOver
	var last ingest.Checkpoint
	err = server.WithStore(ctx, server.Connect, p.Name, func(store *stream.Store) error {
		if forTakeOver {
			return store.ResetForTakeOver(ctx)
		}
		if releases {
			last = lastCheckpoint(ctx, store)
		}
		return store.Reset(ctx)
	})
	if err != nil || !releases {
		return err
	}
	source, err := p.ConfigureSource(ingest.Setup{})
	if err == nil {
		err = source.Release(ctx, last)
	}
	if err != nil {
		return fmt.Errorf("the pipeline is reset, but not yet its source: %w", err)
	}
	return nil
}

// lastCheckpoint is zero if the state is damaged, which a reset must get past.
func lastCheckpoint(ctx context.Context, store *stream.Store) ingest.Checkpoint {
	run, err := store.Current(ctx)
	if err != nil {
		return ingest.Checkpoint{}
	}
	last, _, err := capture.Reached(ctx, run)
	if err != nil {
		return ingest.Checkpoint{}
	}
	return last
}
