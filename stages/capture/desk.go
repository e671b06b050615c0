package capture

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// desk is where one Read meets its operators: it hands over their requests and publishes its reports. Reports are
// only for people, so one that cannot be stored stops nothing.
type desk struct {
	run      *stream.Run
	requests []ingest.Resync
	status   stream.CaptureStatus
	// zeroDates are the counts of earlier Reads.
	zeroDates map[schema.ID]int64
	// unpublished is set by the source's goroutine.
	unpublished atomic.Pointer[ingest.Report]
}

func openDesk(ctx context.Context, run *stream.Run) (d *desk, err error) {
	d = &desk{run: run, zeroDates: map[schema.ID]int64{}}
	if d.requests, err = run.Resyncs(ctx); err != nil {
		return nil, err
	}
	d.status, err = run.CaptureStatus(ctx)
	for _, table := range d.status.Report.Tables {
		d.zeroDates[table.Table] = table.ZeroDates
	}
	return d, err
}

// Resyncs implements ingest.Output.
func (d *desk) Resyncs() []ingest.Resync { return d.requests }

// Report implements ingest.Output.
func (d *desk) Report(report ingest.Report) {
	for i, table := range report.Tables {
		report.Tables[i].ZeroDates += d.zeroDates[table.Table]
	}
	d.unpublished.Store(&report)
}

func (d *desk) hasNewRequest(ctx context.Context) bool {
	requests, _ := d.run.Resyncs(ctx)
	return len(requests) > 0 && (len(d.requests) == 0 || requests[len(requests)-1].Number > d.requests[len(d.requests)-1].Number)
}

// publish stores the latest report. A source that reports is well.
func (d *desk) publish(ctx context.Context) {
	if report := d.unpublished.Swap(nil); report != nil {
		d.status = stream.CaptureStatus{Report: *report}
		d.save(ctx)
	}
}

// close records how the Read has ended.
func (d *desk) close(ctx context.Context, cause error) {
	failed := cause != nil && ctx.Err() == nil && !errors.Is(cause, errRequested)
	d.publish(ctx)
	if failed && cause.Error() != d.status.Failure {
		d.status.Failure, d.status.FailedAt = cause.Error(), time.Now().UnixMilli()
		d.save(ctx)
	}
}

func (d *desk) save(ctx context.Context) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if err := d.run.SaveCaptureStatus(ctx, d.status); err != nil {
		slog.Warn("cannot store what jetcdc status shows", "cause", err)
	}
}
