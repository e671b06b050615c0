package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Status is what an operator is shown of a pipeline.
type Status struct {
	Pipeline string `json:"pipeline"`
	// Running are the stages that some process is running.
	Running []string `json:"running"`
	// Committed is the source's position up to which the sink has every table.
	Committed string `json:"committed"`
	// Failure is why capture has stopped or is starting again.
	Failure  string    `json:"failure,omitempty"`
	FailedAt time.Time `json:"failed-at,omitzero"`
	Resyncs  []string  `json:"waiting-resyncs,omitempty"`
	// Skipped counts the dirty records, and Unplaced those of them that name no table.
	Skipped  int64         `json:"skipped-records"`
	Unplaced int64         `json:"skipped-without-table,omitempty"`
	Tables   []TableStatus `json:"tables"`
}

// TableStatus is ingest.TableReport as it is shown.
type TableStatus struct {
	Table     string       `json:"table"`
	Phase     ingest.Phase `json:"phase"`
	Cause     string       `json:"cause,omitempty"`
	Copied    int64        `json:"copied,omitempty"`
	Total     int64        `json:"estimated-rows,omitempty"`
	ZeroDates int64        `json:"zero-dates,omitempty"`
	Warnings  []string     `json:"warnings,omitempty"`
	// Skipped counts the records that the table has lost since it was last copied.
	Skipped     int64 `json:"skipped-records,omitempty"`
	NeedsResync bool  `json:"needs-resync,omitempty"`
}

// withRun gives work the pipeline's run, whether a process is running it or not.
func (p *Pipeline) withRun(ctx context.Context, broker *Broker, work func(*stream.Run) error) error {
	err := p.withStore(ctx, broker.visit, func(store *stream.Store) error {
		run, err := store.Current(ctx)
		if err != nil {
			return err
		}
		return work(run)
	})
	if errors.Is(err, stream.ErrNeverRan) {
		return p.neverRan()
	}
	return err
}

func (p *Pipeline) neverRan() error {
	return fmt.Errorf("pipeline %q has not run here; start it with jetcdc run, or give its --data-dir or --nats", p.name)
}

// Status reads the pipeline's state, and changes nothing.
func (p *Pipeline) Status(ctx context.Context, broker *Broker) (*Status, error) {
	status := &Status{Pipeline: p.name, Tables: []TableStatus{}}
	return status, p.withRun(ctx, broker, func(run *stream.Run) error {
		running, runningErr := run.Running(ctx)
		cursor, cursorErr := run.Cursor(ctx)
		capture, captureErr := run.CaptureStatus(ctx)
		requests, requestsErr := run.Resyncs(ctx)
		status.Running = slices.DeleteFunc(slices.Clone(StageNames), func(stage string) bool { return !slices.Contains(running, stage) })
		if status.Committed = cursor.Position; capture.Failure != "" {
			status.Failure, status.FailedAt = capture.Failure, time.UnixMilli(capture.FailedAt)
		}
		for _, request := range requests {
			if request.Number > capture.Report.Resynced {
				status.Resyncs = append(status.Resyncs, request.Selector)
			}
		}
		for _, t := range capture.Report.Tables {
			status.Tables = append(status.Tables, TableStatus{
				Table: t.Table.String(), Phase: t.Phase, Cause: t.Cause, Copied: t.Copied, Total: t.Total, ZeroDates: t.ZeroDates, Warnings: t.Warnings,
			})
		}
		tally, tallyErr := run.Tally(ctx)
		status.addTally(tally)
		return errors.Join(runningErr, cursorErr, captureErr, requestsErr, tallyErr)
	})
}

func (s *Status) addTally(tally stream.Tally) {
	s.Skipped, s.Unplaced = tally.Skipped, tally.Unplaced
	for _, loss := range tally.Losses {
		name := loss.Table.String()
		i := slices.IndexFunc(s.Tables, func(t TableStatus) bool { return t.Table == name })
		if i < 0 {
			i, s.Tables = len(s.Tables), append(s.Tables, TableStatus{Table: name, Phase: ingest.Following})
		}
		s.Tables[i].Skipped, s.Tables[i].NeedsResync = loss.Records, true
	}
}

// Print writes the status for people to read.
func (s *Status) Print(out io.Writer) error {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(cells ...string) {
		for i := range cells {
			cells[i] = strings.Map(harmless, cells[i])
		}
		_, _ = fmt.Fprintln(columns, strings.TrimRight(strings.Join(cells, "\t"), "\t")) // Flush reports a failure
	}
	running := "no stage"
	if len(s.Running) > 0 {
		running = strings.Join(s.Running, ", ")
	}
	line("pipeline", s.Pipeline)
	line("running", running)
	line("committed", s.Committed)
	if s.Failure != "" {
		line("unhealthy", s.FailedAt.Format(time.RFC3339)+" "+s.Failure)
	}
	if s.Skipped > 0 {
		line("skipped", fmt.Sprintf("%d dirty records, of which %d name no table", s.Skipped, s.Unplaced))
	}
	for _, selector := range s.Resyncs {
		line("resync waiting", selector)
	}
	line()
	for _, t := range s.Tables {
		line(t.Table, string(t.Phase), strings.Join(t.notes(), "; "))
	}
	return columns.Flush()
}

func (t *TableStatus) notes() (notes []string) {
	if t.Phase == ingest.Copying {
		notes = append(notes, fmt.Sprintf("%d of about %d rows", t.Copied, t.Total))
	}
	if t.Cause != "" {
		notes = append(notes, t.Cause)
	}
	if t.NeedsResync {
		notes = append(notes, fmt.Sprintf("needs a resync: %d records were skipped", t.Skipped))
	}
	if t.ZeroDates > 0 {
		notes = append(notes, fmt.Sprintf("%d zero dates read as NULL", t.ZeroDates))
	}
	return append(notes, t.Warnings...)
}

// harmless keeps a name from the source from steering the terminal.
func harmless(r rune) rune {
	if unicode.IsControl(r) {
		return unicode.ReplacementChar
	}
	return r
}
