package stream

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jetcdc/jetcdc/schema/event"
)

const (
	reportInterval = time.Second
	// rateWindow is how many reports a rate is taken over.
	rateWindow = 5
)

// Flow is an amount of work, in all or per second. Bytes are those of the rows.
type Flow struct {
	Rows    float64 `msgpack:"rows"`
	Batches float64 `msgpack:"batches"`
	Bytes   float64 `msgpack:"bytes"`
}

// CopyReport is what a copy of a stage says of itself. It expires as a lease does.
type CopyReport struct {
	Stage string `msgpack:"stage"`
	// ID sorts copies by their start.
	ID       string `msgpack:"id"`
	Host     string `msgpack:"host"`
	PID      int    `msgpack:"pid"`
	Active   bool   `msgpack:"active"`
	Total    Flow   `msgpack:"total"`
	Rate     Flow   `msgpack:"rate"`
	Restarts int64  `msgpack:"restarts,omitempty"`
	// Failing says that it has made no progress since an error. Stalled is in nanoseconds.
	Failing bool          `msgpack:"failing,omitempty"`
	Stalled time.Duration `msgpack:"stalled"`
	// Reached is capture's; see Meter.Reached. It is in milliseconds since 1970.
	Reached int64 `msgpack:"reached,omitempty"`
	// Lanes are the sink's.
	Lanes []LaneReport `msgpack:"lanes,omitempty"`
}

// LaneReport is a lane and the last batch that it has read.
type LaneReport struct {
	Lane int    `msgpack:"lane"`
	Read uint64 `msgpack:"read"`
}

// Copy is one stage in this process.
type Copy struct {
	stage, id, host                string
	rows, batches, bytes, restarts atomic.Int64
	reached                        atomic.Int64

	// changed brings the next report forward.
	changed chan struct{}

	mutex sync.Mutex
	// meters have the Lane that they follow, or nil.
	meters  map[*Meter]*Lane
	samples []sample
}

type sample struct {
	at    time.Time
	total Flow
}

// locals are the copies in this process.
type locals struct {
	mutex  sync.Mutex
	copies []*Copy
	// transformed is the last batch that transformAlone has done.
	transformed atomic.Uint64
}

// LocalCopies reports on the stages that run in this process, without asking the server.
func (r *Run) LocalCopies() (reports []CopyReport) {
	r.local.mutex.Lock()
	defer r.local.mutex.Unlock()
	for _, c := range r.local.copies {
		reports = append(reports, c.report())
	}
	return reports
}

// enlist makes a copy known to the others until leave is called. That outlasts ctx, as the copy's last commit does.
func (r *Run) enlist(ctx context.Context, stage string) (c *Copy, leave func()) {
	c = &Copy{stage: stage, id: time.Now().UTC().Format("20060102T150405") + "-" + randomID(), changed: make(chan struct{}, 1)}
	c.host, _ = os.Hostname() // else the process id must do
	r.local.mutex.Lock()
	r.local.copies = append(r.local.copies, c)
	r.local.mutex.Unlock()
	r.noteStart(ctx, stage)

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	key := stage + copyInfix + c.id
	announce := func() {
		if report, err := event.Marshal(formatVersion, new(c.report())); err == nil {
			r.store.announce(ctx, key, report)
		}
	}
	c.takeSample()
	announce()
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for ticks := time.Tick(reportInterval); ; announce() {
			select {
			case <-ticks:
				c.takeSample()
			case <-c.changed:
			case <-ctx.Done():
				return
			}
		}
	})
	return c, func() {
		cancel()
		reporting.Wait()
		r.store.withdraw(ctx, key, 0)
	}
}

func (c *Copy) newMeter() *Meter {
	m := &Meter{copy: c}
	m.touch()
	return m
}

// watch puts a meter in the copy's reports until forget is called.
func (c *Copy) watch(m *Meter, lane *Lane) (forget func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.meters == nil {
		c.meters = map[*Meter]*Lane{}
	}
	c.meters[m] = lane
	return func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		delete(c.meters, m)
	}
}

func (c *Copy) total() Flow {
	return Flow{Rows: float64(c.rows.Load()), Batches: float64(c.batches.Load()), Bytes: float64(c.bytes.Load())}
}

func (c *Copy) takeSample() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.samples = append(c.samples[max(0, len(c.samples)-rateWindow):], sample{time.Now(), c.total()})
}

func (c *Copy) report() CopyReport {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	report := CopyReport{Stage: c.stage, ID: c.id, Host: c.host, PID: os.Getpid(), Total: c.total(), Restarts: c.restarts.Load(), Reached: c.reached.Load()}
	if len(c.samples) > 1 {
		first, now := c.samples[0], report.Total
		seconds := time.Since(first.at).Seconds()
		report.Rate = Flow{Rows: (now.Rows - first.total.Rows) / seconds, Batches: (now.Batches - first.total.Batches) / seconds, Bytes: (now.Bytes - first.total.Bytes) / seconds}
	}
	for m, lane := range c.meters {
		report.Active, report.Failing = report.Active || m.active.Load(), report.Failing || m.failing.Load()
		report.Stalled = max(report.Stalled, m.stalled())
		if lane != nil && m.active.Load() {
			report.Lanes = append(report.Lanes, LaneReport{Lane: lane.Number, Read: lane.read.Load()})
		}
	}
	slices.SortFunc(report.Lanes, func(a, b LaneReport) int { return a.Lane - b.Lane })
	return report
}
