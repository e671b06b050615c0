package sinktest

import (
	"errors"
	"reflect"
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

func positionAt(number uint64) *event.Position {
	return &event.Position{Place: &event.LogPlace{Source: "test", Cursor: []byte{byte(number)}}, Stored: int64(number)}
}

func acceptAny([]event.TakenTable) error { return nil }

// takeOver begins a run on the tables of those before. It is called twice, as after a crash.
func (m *model) takeOver(run string) event.TakenTable {
	m.Helper()
	var taken [2]egress.Taken
	for i := range taken {
		var err error
		taken[i], err = m.subject.TakeOver(m.Context(), NewSession(run), acceptAny)
		m.must(err)
	}
	if len(taken[0].Tables) != 1 || taken[0].Tables[0].Table != m.table.ID || !reflect.DeepEqual(taken[0], taken[1]) {
		m.Fatalf("the take-over has found %+v, and then %+v", taken[0], taken[1])
	}
	m.writer = nil // it stays open, like a process that is paused
	m.taken = []schema.ID{m.table.ID}
	if first := taken[0].FirstRun; first != "" {
		m.beginRun(run, first)
	} else {
		m.beginRun(run)
	}
	creation := m.event(schema.CreateTable, m.sources[0])
	creation.Repeated = true
	m.send(func(writer egress.Writer, mark egress.Mark) error {
		mark.Stored = nil
		return Apply(m.Context(), writer, mark, creation)
	})
	return taken[0].Tables[0]
}

func (m *model) expectPosition(table event.TakenTable, number uint64) {
	m.Helper()
	if want := positionAt(number); !reflect.DeepEqual(table.Position, want) {
		m.Fatalf("the table has the position %+v, want %+v", table.Position, want)
	}
}

func (m *model) keeper() egress.PositionKeeper {
	m.Helper()
	keeper, keeps := m.writer.Writer.(egress.PositionKeeper)
	if !keeps {
		m.Fatal("the writer of a sink that can be taken over keeps no positions")
	}
	return keeper
}

func (s Suite) testTakeOver(t *testing.T) {
	start := func(t *testing.T, kind shape) *model {
		s.need(t, remembers)
		if kind == keylessMerge {
			s.need(t, rewrites)
		}
		m := s.start(t, kind, false)
		m.saveCursor()
		return m
	}
	for _, kind := range append([]shape{appendOnly}, mutableShapes...) {
		t.Run("goes on where the table is/"+kind.name, func(t *testing.T) {
			m := start(t, kind)
			paused, next := m.writer, m.nextMark()
			m.expectPosition(m.takeOver("second"), next.Batch-1)

			late := m.rowsOf("a", event.Change{Time: 1, After: m.image(m.newRow("a", 9))})
			if err := commitTo(t, paused, late, next); !errors.Is(err, egress.ErrConflict) && !errors.Is(err, egress.ErrUnavailable) {
				t.Errorf("the earlier run's writer got %v, want an error after which the stage opens the sink again", err)
			}
			m.crashes = true
			m.insert("a", 4)
			m.check()
		})
	}
	t.Run("the earlier run is refused", func(t *testing.T) {
		m := start(t, keyed)
		earlier := m.session
		m.takeOver("second")
		if _, err := m.subject.Sink.Open(t.Context(), earlier); !errors.Is(err, egress.ErrOtherRun) {
			t.Errorf("opening the sink for it gives %v", err)
		}
	})
	t.Run("kept rows stay", func(t *testing.T) {
		s.need(t, rewrites)
		m := start(t, keyed)
		m.withhold("a", schema.Truncated)
		m.insert("a", 4, 5)
		if table := m.takeOver("second"); len(table.Keepers) == 0 {
			t.Errorf("the take-over does not know of them: %+v", table)
		}
		m.lose("a", 5)
		m.beginCopy(false)
		m.finishCopies()
		m.check()
	})
	t.Run("an attempt is voided", func(t *testing.T) {
		s.need(t, rewrites)
		m := start(t, keyless)
		m.beginCopy(false)
		m.takeOver("second")
		m.abortAttempt("a")
		m.finishCopies()
		m.check()
	})
	t.Run("a position moves on, but not back", func(t *testing.T) {
		m := start(t, keyed)
		last := m.nextMark().Batch - 1
		m.must(m.keeper().Advance(t.Context(), m.table.ID, markOf(last-1)))
		positions, err := m.keeper().Positions(t.Context())
		m.must(err)
		m.expectPosition(event.TakenTable{Position: positions[m.table.ID]}, last)

		paused := m.keeper()
		m.must(paused.Advance(t.Context(), m.table.ID, markOf(last+5)))
		m.expectPosition(m.takeOver("second"), last+5)
		if paused.Advance(t.Context(), m.table.ID, markOf(last+6)) == nil {
			t.Error("the earlier run's writer moves it")
		}
		m.expectPosition(m.takeOver("third"), last+5)
	})
	t.Run("a source's memory outlasts later positions", func(t *testing.T) {
		m := start(t, keyed)
		memories := []event.Memory{{Source: "d.a", State: []byte("learned")}}
		m.send(func(writer egress.Writer, mark egress.Mark) error {
			mark.Stored.Memories = memories
			return Apply(t.Context(), writer, mark, m.event(event.FillColumns, "a"))
		})
		m.insert("a", 4)
		m.must(m.keeper().Advance(t.Context(), m.table.ID, m.nextMark()))
		if got := m.takeOver("second").Position.Memories; !reflect.DeepEqual(got, memories) {
			t.Errorf("the table has the memories %v", got)
		}
	})
	t.Run("a refusal changes nothing", func(t *testing.T) {
		m := start(t, keyless)
		refusal := errors.New("other rules")
		if _, err := m.subject.TakeOver(t.Context(), NewSession("second"), func([]event.TakenTable) error { return refusal }); !errors.Is(err, refusal) {
			t.Fatalf("the take-over returns %v", err)
		}
		m.insert("a", 4)
		m.check()
	})
	t.Run("other tables are left", func(t *testing.T) {
		m := start(t, keyless)
		otherPipeline := NewSession("second")
		otherPipeline.Pipeline = "tes"
		for _, session := range []egress.Session{otherPipeline, NewSession("second", firstRun)} {
			taken, err := m.subject.TakeOver(t.Context(), session, acceptAny)
			if err != nil || len(taken.Tables) > 0 {
				t.Fatalf("the take-over returns %+v, %v", taken, err)
			}
		}
		m.insert("a", 4)
		m.check()
	})
}
