package tablecopy_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/sourcetest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema/event"
)

// miss logs a change of t that cannot be read.
func (s *site) miss() {
	s.Commit(nil, func(tracker *tablecopy.Tracker) error {
		if t := tracker.Table(s.table.ID); t.IsFollowed() {
			tracker.Miss(t, errors.New("a statement was logged"))
		}
		return nil
	})
}

func (s *site) insert(t *testing.T, id int) {
	if err := s.Write(s.table, []event.Change{{After: sourcetest.Values(id, 0)}}); err != nil {
		t.Fatal(err)
	}
}

func (s *site) expect(t *testing.T, want string) {
	t.Helper()
	if got := s.read(t); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestTheThirdRepairInADayParksTheTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const copied = "copy.begin 0 copy.end"
		s := newSite(t, 1)
		s.read(t)
		// No 24 hours have three of these bursts.
		for range 4 {
			time.Sleep(13 * time.Hour)
			s.miss()
			s.miss()
			s.miss()
			s.expect(t, copied)
		}
		s.miss()
		s.insert(t, 1)
		s.miss()
		s.expect(t, "park 1")
		time.Sleep(48 * time.Hour)
		s.expect(t, "park")

		s.out.resyncs = []ingest.Resync{{Number: 1, Selector: "d.t"}}
		s.expect(t, "copy.begin 0 1 copy.end")
		s.expect(t, "")
	})
}

func TestOnlyAPruneEndsTheParkingOfATableWithKeptRows(t *testing.T) {
	s := newSite(t, 1)
	s.out.Table.KeepsRows = true
	s.read(t)
	s.miss()
	s.expect(t, "park")
	s.out.resyncs = []ingest.Resync{{Number: 1, Selector: "d.t"}}
	s.expect(t, "park")
	s.out.resyncs = append(s.out.resyncs, ingest.Resync{Number: 2, Selector: "d.t", Prune: true})
	s.expect(t, "copy.begin 0 copy.end")
}

func TestACopyThatFailsIsNotTriedAgainUnasked(t *testing.T) {
	s := newSite(t, 1)
	s.Step = func(call string) error {
		if call == "ReadRange" {
			return tablecopy.ErrBadValue
		}
		return nil
	}
	s.expect(t, "create.table copy.begin park")
	s.Step = nil
	s.expect(t, "park")
	s.out.resyncs = []ingest.Resync{{Number: 1, Selector: "d.t"}}
	s.expect(t, "copy.begin 0 copy.end")
}
