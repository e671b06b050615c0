package sink

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/lanes"
	"github.com/jetcdc/jetcdc/stages/stream"
)

func TestTheSummaryOfAParkingQuotesNoStoredValue(t *testing.T) {
	l := &lane{stage: &Stage{Parks: true}, share: &lanes.Lane{Run: new(stream.Run)}}
	misfit := &schema.MisfitError{Column: schema.Column{Name: "card", Type: schema.Type{Kind: schema.Int}}, Value: "4111-1111"}
	refusal := egress.OfTable(schema.ID{Name: "t"}, fmt.Errorf("%w: %w", egress.ErrUnsupported, misfit))
	parking := l.parkingFor(&eventError{table: schema.ID{Name: "t"}, kind: schema.AlterColumnType, err: refusal})
	if strings.Contains(parking.Summary, misfit.Value) || !strings.Contains(parking.Summary, "card") || !strings.Contains(parking.Error, misfit.Value) {
		t.Errorf("the summary is %q, and the error %q", parking.Summary, parking.Error)
	}
}

// emptiedSink has lost every table.
type emptiedSink struct{ egress.PositionKeeper }

func (emptiedSink) Advance(context.Context, schema.ID, egress.Mark) error { return egress.ErrLostTable }

func TestAnIdleTableThatIsFoundLostIsParked(t *testing.T) {
	l := &lane{stage: new(Stage), share: &lanes.Lane{Run: new(stream.Run)}, positions: positions{resting: new(event.Batch)}}
	table := schema.ID{Name: "t"}
	parking := l.parkingFor(l.move(t.Context(), emptiedSink{}, table))
	if parking == nil || parking.Kind != stream.LostTable || parking.Sink != table {
		t.Errorf("the parking is %+v", parking)
	}
}

func TestAFaultThatShowsAtAnotherTablesEventParksFromTheCursor(t *testing.T) {
	l := &lane{stage: &Stage{Parks: true}, share: &lanes.Lane{Run: new(stream.Run)}}
	l.stored.Link.Number = 3
	faulty, other := schema.ID{Name: "faulty"}, schema.ID{Name: "other"}
	fault := egress.OfTable(other, egress.OfTable(faulty, errors.New("a waiting row is refused")))
	parking := l.parkingFor(&eventError{table: other, at: egress.Mark{Batch: 9}, err: fault})
	if parking.Sink != faulty || parking.Batch != 4 {
		t.Errorf("%s is parked from batch %d, want %s from 4", parking.Sink, parking.Batch, faulty)
	}
}

func TestATablesFaultAtAHandOverIsLeftToTheNextHolder(t *testing.T) {
	ended, end := context.WithCancel(t.Context())
	end()
	fault, other := egress.OfTable(schema.ID{Name: "t"}, errors.New("it is frozen")), errors.New("the disk is full")
	for name, c := range map[string]struct{ got, want error }{
		"a hand-over":          {leaveToNextHolder(t.Context(), ended, fault), context.Canceled},
		"a lane that goes on":  {leaveToNextHolder(t.Context(), t.Context(), fault), fault},
		"a stage that stops":   {leaveToNextHolder(ended, ended, fault), fault},
		"a fault of all lanes": {leaveToNextHolder(t.Context(), ended, other), other},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s ends with %v, want %v", name, c.got, c.want)
		}
	}
}
