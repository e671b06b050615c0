package deploy

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/stages/capture"
	"github.com/jetcdc/jetcdc/stages/evolve"
	"github.com/jetcdc/jetcdc/stages/sink"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Stage is one of the five stages, in their order.
type Stage int

// The stages.
const (
	Capture Stage = iota
	Route
	Transform
	SchemaEvolve
	Sink
)

// StageNames are the names of the stages, by Stage.
var StageNames = []string{"capture", "route", "transform", "schema-evolve", "sink"}

// outputs are the streams that the stages before Sink write.
var outputs = []stream.Name{stream.Captured, stream.Routed, stream.Transformed, stream.Evolved}

// RunOptions say what a process does of a pipeline.
type RunOptions struct {
	// Stages are those to run. Empty means all.
	Stages        []Stage
	UntilCaughtUp bool
	Stdout        io.Writer
	Progress      func(ingest.Progress)
}

// process is the stages of a pipeline that run here.
type process struct {
	services      map[Stage]func(context.Context, *stream.Run) error
	capture       *capture.Stage
	sink          *sink.Stage
	identity      stream.Identity
	untilCaughtUp bool
}

func (p *Pipeline) assemble(options RunOptions) (*process, error) {
	if err := p.loadRules(); err != nil {
		return nil, err
	}
	runs := func(stage Stage) bool { return len(options.Stages) == 0 || slices.Contains(options.Stages, stage) }
	here := &process{
		identity: stream.Identity{Rules: p.fingerprint()}, untilCaughtUp: options.UntilCaughtUp || p.runtimeMode == batchMode,
		services: map[Stage]func(context.Context, *stream.Run) error{
			Route: p.router.Serve, Transform: p.rules.Serve,
			SchemaEvolve: func(ctx context.Context, run *stream.Run) error { return evolve.Serve(ctx, run, &p.policy) },
		},
	}
	maps.DeleteFunc(here.services, func(stage Stage, _ func(context.Context, *stream.Run) error) bool { return !runs(stage) })
	if runs(Capture) {
		source, err := configureSource(p.file.Source)
		if err != nil {
			return nil, err
		}
		here.capture = &capture.Stage{
			Source: source, Tolerance: p.policy.Tolerance, Landing: p.landings(), Needs: p.needs(), Zone: p.rules.Zone(), Progress: options.Progress,
		}
		here.services[Capture] = here.capture.Serve
		here.identity.Source, here.untilCaughtUp = source.Identity(), here.untilCaughtUp || source.Ends()
	}
	if runs(Sink) {
		connector, err := p.configureSink()
		if err != nil {
			return nil, err
		}
		here.sink = &sink.Stage{
			Sink: connector, Pipeline: p.name, Stdout: options.Stdout, PruneRequested: p.pruneRequested,
			TolerateMisfits: p.policy.Tolerant(), TolerateRefusals: p.policy.Behaviour == evolve.TryEvolve,
		}
		here.services[Sink], here.identity.Sink = here.sink.Serve, connector.Identity()
	}
	return here, nil
}

// Run runs stages of the pipeline until ctx ends, one fails, or it has caught up and is to stop there.
func (p *Pipeline) Run(ctx context.Context, broker *Broker, options RunOptions) error {
	here, err := p.assemble(options)
	if err != nil {
		return err
	}
	if here.sink != nil {
		here.sink.Folder = broker.sinkFolder(p.name)
	}
	return p.withStore(ctx, broker.own, func(store *stream.Store) error {
		run, err := store.Start(ctx, here.identity, p.bufferSize)
		if err == nil && here.untilCaughtUp {
			err = run.RequestBarrier(ctx)
		}
		if err != nil {
			return err
		}
		if here.capture != nil {
			defer here.capture.Acknowledge(context.WithoutCancel(ctx), run)
		}
		return here.serve(ctx, run)
	})
}

func (p *Pipeline) withStore(ctx context.Context, attach func(context.Context) (*attachment, error), work func(*stream.Store) error) error {
	attached, err := attach(ctx)
	if err != nil {
		return err
	}
	defer attached.close()
	store, err := stream.Open(ctx, attached.conn, p.name)
	if err != nil {
		return err
	}
	return work(store)
}

type outcome struct {
	stage Stage
	err   error
}

func (here *process) serve(ctx context.Context, run *stream.Run) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	outcomes := make(chan outcome)
	for stage, service := range here.services {
		go func() { outcomes <- outcome{stage, service(ctx, run)} }()
	}
	waiting := len(here.services)
	if here.untilCaughtUp {
		waiting++
		go func() {
			err := run.AwaitBarrier(ctx)
			if err == nil {
				slog.Info("all that the source held is committed in the sink")
			} else if ctx.Err() != nil {
				err = nil
			}
			outcomes <- outcome{Sink, err}
		}()
	}
	// The failure of the latest stage is reported, since it is about the earliest data.
	var failure outcome
	for range waiting {
		ended := <-outcomes
		if ended.err != nil && (failure.err == nil || ended.stage > failure.stage) {
			failure = ended
		}
		if ended.err != nil && here.canDrain(ended.stage) {
			go func() {
				here.drain(ctx, run, ended)
				stop()
			}()
		} else {
			stop()
		}
	}
	return failure.err
}

// canDrain reports whether all that a failed stage has put out can reach the sink in this process.
func (here *process) canDrain(failed Stage) bool {
	for later := failed + 1; later <= Sink; later++ {
		if here.services[later] == nil {
			return false
		}
	}
	return failed != Transform && failed != Sink
}

// drain waits until the sink has the last batch of a failed stage. The active sink may be another process's.
func (here *process) drain(ctx context.Context, run *stream.Run, failed outcome) {
	notice := time.AfterFunc(2*time.Second, func() {
		slog.Error("stopping once all that came before is committed", "cause", failed.err)
	})
	defer notice.Stop()
	last, err := run.Last(ctx, outputs[failed.stage])
	for cursor := (stream.Cursor{}); err == nil && max(here.sink.Written(), cursor.Link.Number) < last; {
		if err = pause(ctx); err == nil {
			cursor, err = run.Cursor(ctx)
		}
	}
}

// Reset makes the pipeline's next run a stateless start.
func (p *Pipeline) Reset(ctx context.Context, broker *Broker) error {
	return p.withStore(ctx, broker.own, func(store *stream.Store) error { return store.Reset(ctx) })
}
