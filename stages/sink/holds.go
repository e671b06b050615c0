package sink

import (
	"maps"
	"sync"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// holds is the last batch that each table has committed. It is saved with the cursor, so that a sink which has
// lost commits is noticed. Jobs report to it too.
type holds struct {
	mutex   sync.Mutex
	batches map[schema.ID]uint64
}

func newHolds(saved []stream.Hold) *holds {
	h := &holds{batches: map[schema.ID]uint64{}}
	for _, hold := range saved {
		h.batches[hold.Table] = hold.Batch
	}
	return h
}

func (h *holds) set(table schema.ID, batch uint64) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.batches[table] = batch
}

func (h *holds) forget(table schema.ID) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.batches, table)
}

func (h *holds) all() map[schema.ID]uint64 {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return maps.Clone(h.batches)
}

func (h *holds) list() (list []stream.Hold) {
	for table, batch := range h.all() {
		list = append(list, stream.Hold{Table: table, Batch: batch})
	}
	return list
}
