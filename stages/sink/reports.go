package sink

import (
	"context"
	"slices"
	"sync"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/lanes"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// sinkReports holds what a lane's writer and its jobs say of their tables, until the lane stores it.
type sinkReports struct {
	mutex          sync.Mutex
	known, unsaved map[schema.ID]egress.TableReport
}

func (s *sinkReports) load(ctx context.Context, run *stream.Run) (err error) {
	s.unsaved = map[schema.ID]egress.TableReport{}
	s.known, err = lanes.TableReports(ctx, run)
	return err
}

func (s *sinkReports) of(table schema.ID) egress.TableReport {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	report := s.known[table]
	report.Table = table
	return report
}

func (s *sinkReports) note(report egress.TableReport) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	report.Skipped = s.known[report.Table].Skipped
	s.put(report)
}

// countSkipped takes what a batch has had skipped of one route. A batch that comes again is not counted twice.
func (s *sinkReports) countSkipped(of route, batch uint64, changes int64) {
	s.editSkipped(of.sink, func(skipped []egress.Skipped) []egress.Skipped {
		i := slices.IndexFunc(skipped, func(counted egress.Skipped) bool { return counted.Source == of.source })
		switch {
		case i < 0:
			skipped = append(skipped, egress.Skipped{Source: of.source, Changes: changes, Batch: batch})
		case skipped[i].Batch < batch:
			skipped[i].Changes += changes
			skipped[i].Batch = batch
		}
		return skipped
	})
}

// forgetSkipped takes the start of a copy, which makes up for the changes before its batch.
func (s *sinkReports) forgetSkipped(table schema.ID, copied []schema.ID, batch uint64) {
	s.editSkipped(table, func(skipped []egress.Skipped) []egress.Skipped {
		return slices.DeleteFunc(skipped, func(counted egress.Skipped) bool {
			return counted.Batch < batch && slices.Contains(copied, counted.Source)
		})
	})
}

func (s *sinkReports) editSkipped(table schema.ID, edit func([]egress.Skipped) []egress.Skipped) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	report := s.known[table]
	report.Table = table
	report.Skipped = edit(slices.Clone(report.Skipped))
	s.put(report)
}

func (s *sinkReports) put(report egress.TableReport) {
	if !report.Equal(s.known[report.Table]) {
		s.known[report.Table] = report
		s.unsaved[report.Table] = report
	}
}

func (s *sinkReports) save(ctx context.Context, run *stream.Run) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.unsaved) == 0 {
		return nil
	}
	if err := lanes.SaveTableReports(ctx, run, s.unsaved); err != nil {
		return err
	}
	clear(s.unsaved)
	return nil
}
