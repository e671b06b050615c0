package deploy

import (
	"context"

	"github.com/jetcdc/jetcdc/deploy/broker"
	"github.com/jetcdc/jetcdc/deploy/check"
	"github.com/jetcdc/jetcdc/deploy/status"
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
	return gathered, nil
}

// Reset makes the pipeline's next run a stateless start, or else a take-over.
func (p *Pipeline) Reset(ctx context.Context, server *broker.Broker, forTakeOver bool) error {
	return server.WithStore(ctx, server.Connect, p.Name, func(store *stream.Store) error {
		if forTakeOver {
			return store.ResetForTakeOver(ctx)
		}
		return store.Reset(ctx)
	})
}
