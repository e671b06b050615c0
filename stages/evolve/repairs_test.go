package evolve

import (
	"testing"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// The source is parked before the copy that is to make its lost sink table again, so that copy is among its kept events.
func TestACopyThatWasKeptMakesALostTableAgain(t *testing.T) {
	source := shard("a").ID
	sources, sinks := []schema.ID{source}, []schema.ID{merge}
	for _, isCopiedAgain := range []bool{false, true} {
		e := &Evolver{targets: targets{byID: map[schema.ID]*target{merge: {sources: sources}}}}
		e.takeRelease(&event.Release{Step: event.Unpark, Sources: sources, Copied: sources, Anew: []event.Anew{{Table: merge, WasCreated: true}}})
		e.takeRelease(&event.Release{Step: event.Resume})

		second := &event.Release{Step: event.Unpark, Sources: sources}
		if isCopiedAgain {
			second.Copied = sources
		}
		e.takeRelease(second)
		kept := &event.Batch{Controls: []event.Control{{Kind: event.CopyBegin, Table: source, Sinks: sinks}}}
		e.followRepairs(kept)
		isMade, isAwaited := kept.Controls[0].Kind == schema.CreateTable, len(e.targets.repairs.Copied) > 0
		if isMade == isCopiedAgain || isAwaited != isCopiedAgain {
			t.Errorf("with another copy to follow (%t), the table is made: %t, and a copy is awaited: %t", isCopiedAgain, isMade, isAwaited)
		}
	}
}
