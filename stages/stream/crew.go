package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

const sinkStage = "sink"

// crew is the lanes that one copy of the sink runs. Every copy works out the same shares from the same roster. While
// two disagree, a lane's lease keeps one of them waiting.
type crew struct {
	run     *Run
	copy    *Copy
	group   Grouping
	work    func(context.Context, *Lane) error
	janitor *janitor

	generation int
	hasNone    bool
	// running has a way to stop each lane, until that has returned.
	running map[int]context.CancelFunc
	// ended are the lanes that this copy has seen to the end of the generation.
	ended    map[int]bool
	returned chan laneResult
}

type laneResult struct {
	lane  *Lane
	ended bool
	err   error
}

// ServeLanes is Serve for the sink, whose copies share its lanes evenly. work returns nil once it has saved a cursor with Successors.
func (r *Run) ServeLanes(ctx context.Context, group Grouping, work func(context.Context, *Lane) error) (err error) {
	member, leave := r.enlist(ctx, sinkStage)
	defer leave()
	c := &crew{run: r.metered(member), copy: member, group: group, work: work, running: map[int]context.CancelFunc{}, ended: map[int]bool{}, returned: make(chan laneResult)}
	defer member.watch(c.run.Meter, nil)()
	c.janitor = r.startJanitor(ctx, Evolved, func(ctx context.Context) (uint64, error) {
		committed, err := r.Committed(ctx)
		return committed.Link.Number, err
	})
	defer c.janitor.stop()

	ctx, stop := context.WithCancel(ctx)
	defer func() {
		for stop(); len(c.running) > 0; {
			err = cmp.Or(err, c.collect(<-c.returned))
		}
	}()
	for {
		// The lanes go on while NATS is asked again, and meet the same faults themselves.
		if err := c.run.persist(ctx, func(context.Context) error { return c.balance(ctx) }); err != nil {
			return err
		}
		c.run.Meter.Passed()
		select {
		case <-ctx.Done():
			return nil
		case result := <-c.returned:
			if err := c.collect(result); err != nil {
				return err
			}
		case <-time.After(reportInterval):
		}
	}
}

func (c *crew) collect(result laneResult) error {
	c.running[result.lane.Number]()
	delete(c.running, result.lane.Number)
	if result.ended && result.lane.generation == c.generation {
		c.ended[result.lane.Number] = true
	}
	return result.err
}

func (c *crew) balance(ctx context.Context) error {
	if len(c.ended) > 0 {
		if err := c.run.succeed(ctx, c.group); err != nil && !errors.Is(err, errDealtAnew) {
			return err
		}
	}
	lanes, err := c.run.layout(ctx)
	if err != nil {
		return err
	}
	if lanes.Generation != c.generation {
		for _, stop := range c.running {
			stop()
		}
		c.generation = lanes.Generation
		clear(c.ended)
	}
	present, err := c.run.store.roster(ctx, sinkStage+".>")
	if err != nil {
		return err
	}
	holders := shareLanes(lanes.count(), present, c.copy.id)
	hadNone := c.hasNone
	if c.hasNone = !slices.Contains(holders, c.copy.id); c.hasNone && !hadNone {
		slog.Info("standing by while other copies have all lanes; pipeline.parallelism makes more", "stage", sinkStage, "lanes", len(holders))
	}
	for lane, holder := range holders {
		switch stop := c.running[lane]; {
		case holder != c.copy.id && stop != nil:
			stop()
		case holder == c.copy.id && stop == nil && !c.ended[lane]:
			c.start(ctx, &Lane{Run: c.run.metered(c.copy), Number: lane, Count: lanes.count(), generation: lanes.Generation, group: c.group, janitor: c.janitor})
		}
	}
	return nil
}

func (c *crew) start(ctx context.Context, lane *Lane) {
	ctx, c.running[lane.Number] = context.WithCancel(ctx)
	go func() {
		forget, ended := c.copy.watch(lane.Meter, lane), false
		err := lane.persistUnder(ctx, laneLease(lane.Number), func(ctx context.Context) error {
			if lane.Count > 1 {
				slog.Info("writing a lane", "lane", lane.Number, "of", lane.Count)
			}
			err := c.work(ctx, lane)
			if ended = err == nil; errors.Is(err, errDealtAnew) {
				return nil
			}
			return err
		})
		forget()
		c.returned <- laneResult{lane, ended, err}
	}()
}

func laneLease(lane int) string { return fmt.Sprint(sinkStage, ".", lane) }

// shareLanes returns the copy for each lane. Their shares differ by one at most, and as few lanes move as can: a lane
// on another machine has to build its key indexes again.
func shareLanes(lanes int, present roster, self string) []string {
	ids := []string{self}
	for _, report := range present.copies {
		ids = append(ids, report.ID)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)

	held := map[string]int{}
	for lane := range lanes {
		held[present.holders[laneLease(lane)]]++
	}
	// The larger shares go to those who have them.
	even, larger := lanes/len(ids), lanes%len(ids)
	slices.SortStableFunc(ids, func(a, b string) int { return cmp.Compare(min(held[b], even+1), min(held[a], even+1)) })
	room := map[string]int{}
	for rank, id := range ids {
		if room[id] = even; rank < larger {
			room[id]++
		}
	}
	holders := make([]string, lanes)
	for lane := range holders {
		if id := present.holders[laneLease(lane)]; room[id] > 0 {
			holders[lane] = id
			room[id]--
		}
	}
	for lane := range holders {
		if holders[lane] == "" {
			holders[lane] = ids[slices.IndexFunc(ids, func(id string) bool { return room[id] > 0 })]
			room[holders[lane]]--
		}
	}
	return holders
}
