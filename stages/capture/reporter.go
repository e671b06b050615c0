package capture

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/internal/retry"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// statusReporter is where one Read meets its operators: it hands over their requests and publishes its reports. Reports are
// only for people, so one that cannot be stored stops nothing.
type statusReporter struct {
	run      *stream.Run
	requests []ingest.Resync
	// saving guards status once the Read has begun.
	saving   sync.Mutex
	status   stream.CaptureStatus
	clock    clock
	sinks    func(schema.ID) []schema.ID
	progress func(ingest.Progress)
	// sinksOf caches sinks, which matches every route.
	sinksOf map[schema.ID][]schema.ID
	// zeroDates are the counts of earlier Reads.
	zeroDates map[schema.ID]int64
	// unpublished is set by the source's goroutine.
	unpublished atomic.Pointer[ingest.Report]
}

func openReporter(ctx context.Context, run *stream.Run, sinks func(schema.ID) []schema.ID, progress func(ingest.Progress)) (r *statusReporter, err error) {
	r = &statusReporter{run: run, sinks: sinks, progress: progress, sinksOf: map[schema.ID][]schema.ID{}, zeroDates: map[schema.ID]int64{}}
	requests, err := run.Resyncs(ctx)
	if err != nil {
		return nil, err
	}
	for _, request := range requests {
		r.requests = append(r.requests, request.Resync)
	}
	if r.status, err = run.CaptureStatus(ctx); err == nil && !r.status.Open {
		r.status.Open = true
		err = run.SaveCaptureStatus(ctx, r.status)
	}
	r.clock.reached.Store(r.status.Reached)
	for _, table := range r.status.Report.Tables {
		r.zeroDates[table.Table] = table.ZeroDates
	}
	return r, err
}

// Resyncs implements ingest.Reporter.
func (r *statusReporter) Resyncs() []ingest.Resync { return r.requests }

// Progress implements ingest.Reporter.
func (r *statusReporter) Progress(progress ingest.Progress) { r.progress(progress) }

// Report implements ingest.Reporter.
func (r *statusReporter) Report(report ingest.Report) {
	for i, table := range report.Tables {
		report.Tables[i].ZeroDates += r.zeroDates[table.Table]
		report.Tables[i].Sinks = r.routedTo(table.Table)
	}
	for i, table := range report.Gone {
		report.Gone[i].Sinks = r.routedTo(table.Table)
	}
	r.unpublished.Store(&report)
}

func (r *statusReporter) routedTo(table schema.ID) []schema.ID {
	if r.sinksOf[table] == nil {
		r.sinksOf[table] = r.sinks(table)
	}
	return r.sinksOf[table]
}

func (r *statusReporter) hasNewRequest(ctx context.Context) bool {
	requests, _ := r.run.Resyncs(ctx)
	return len(requests) > 0 && (len(r.requests) == 0 || requests[len(requests)-1].Number > r.requests[len(r.requests)-1].Number)
}

// publish tells the stage's meter how the source is, and stores the latest report.
func (r *statusReporter) publish(ctx context.Context) {
	// What is stored tells a stopped pipeline when its position expires, which need not be exact.
	const staleAfter = time.Minute
	switch moved, idle := r.clock.look(); {
	case idle:
		r.run.Meter.Passed()
	case moved:
		r.run.Meter.Working()
	}
	reached := time.UnixMilli(r.clock.reached.Load())
	r.run.Meter.Reached(reached)
	r.saving.Lock()
	defer r.saving.Unlock()
	if r.unpublished.Load() != nil || reached.Sub(time.UnixMilli(r.status.Reached)).Abs() > staleAfter {
		r.save(ctx)
	}
}

// watchRetained goes on while the source waits for a full pipeline, which is when the server keeps most.
func (r *statusReporter) watchRetained(ctx context.Context, ask func(context.Context) (int64, error)) error {
	const interval, notable = 5 * time.Second, 1 << 20
	for {
		if err := retry.Sleep(ctx, interval); err != nil {
			return err
		}
		bytes, err := ask(ctx)
		r.saving.Lock()
		if last := r.status.Retained; err == nil && (last == nil || max(bytes-*last, *last-bytes) >= notable) {
			r.status.Retained = &bytes
			r.save(ctx)
		}
		r.saving.Unlock()
	}
}

// flush stores the latest report now, for whoever is about to go by it.
func (r *statusReporter) flush(ctx context.Context) {
	r.saving.Lock()
	defer r.saving.Unlock()
	if r.unpublished.Load() != nil {
		r.save(ctx)
	}
}

func (r *statusReporter) close(ctx context.Context) {
	r.status.Open = false
	r.save(ctx)
}

func (r *statusReporter) save(ctx context.Context) {
	const timeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	report := r.unpublished.Swap(nil)
	if report != nil {
		r.status.Report = *report
	}
	r.status.Reached = r.clock.reached.Load()
	if err := r.run.SaveCaptureStatus(ctx, r.status); err != nil {
		slog.Warn("cannot store what jetcdc status shows", "cause", err)
		r.unpublished.CompareAndSwap(nil, report)
	}
}
