package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetcdc/jetcdc/internal/retry"
	"github.com/jetcdc/jetcdc/schema/event"
)

// leaseLife is how long the lease of a dead process keeps a standby waiting. Leases only save work: two holders
// at once would be harmless, because every write is fenced.
const leaseLife = 5 * time.Second

// longestAttempt is about how long a connector waits for a server that is down.
const longestAttempt = time.Minute

// Every key in the bucket of leases starts with a stage. An instance's report lies under that, instanceInfix and its id.
const instanceInfix = ".copy."

var (
	errTaken    = errors.New("another instance has the lease")
	errReplaced = fmt.Errorf("%w: another instance has taken its place", ErrRestart)
)

// lease is a key whose value is its holder's id.
type lease struct {
	store       *Store
	key, holder string
	revision    uint64
	// quiet keeps a wait out of the log.
	quiet bool
}

// startLease is held while a run's streams are created, or the state of a pipeline that never ran is removed.
func (s *Store) startLease() *lease {
	return &lease{store: s, key: "start", holder: s.starter, quiet: true}
}

// hold runs work under the lease, and interrupts it if another process takes the lease.
func (l *lease) hold(ctx context.Context, meter *Meter, work func(context.Context) error) error {
	if err := l.acquire(ctx, meter); err != nil {
		return err
	}
	meter.setActive(true)
	workCtx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	result := make(chan error, 1)
	go func() { result <- work(workCtx) }()

	// The lease is kept while work winds down, which may take a commit.
	leaseCtx := context.WithoutCancel(ctx)
	renewals := time.NewTicker(leaseLife / 4)
	defer renewals.Stop()
	for {
		select {
		case err := <-result:
			// What an instance meets after a pause says nothing of the pipeline: its successor has moved everything on.
			if err != nil && ctx.Err() == nil && errors.Is(l.renew(leaseCtx), errTaken) {
				return errReplaced
			}
			l.store.withdraw(ctx, l.key, l.revision)
			return err
		case <-renewals.C:
			if errors.Is(l.renew(leaseCtx), errTaken) {
				interrupt()
				<-result
				return errReplaced
			}
		}
	}
}

func (l *lease) acquire(ctx context.Context, meter *Meter) error {
	for first, since := true, time.Now(); ; first = false {
		if err := l.take(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("%w: the server has lost the leases", ErrRestart) // announce makes their bucket again
		} else if !errors.Is(err, errTaken) {
			return overNATS(err)
		}
		meter.setActive(false)
		// Instances that fail take the lease in turn, so only another instance that keeps it shows that the stage is well.
		if !meter.failing.Load() || time.Since(since) > longestAttempt {
			meter.Passed()
		}
		if first && !l.quiet {
			slog.Info("standing by while another instance is active", "stage", l.key)
		}
		if err := retry.Sleep(ctx, leaseLife/20); err != nil {
			return err
		}
	}
}

// take gets a lease that is free, or is this holder's by a write whose answer was lost. Else it fails with errTaken.
func (l *lease) take(ctx context.Context) error {
	leases, value := l.store.leases, []byte(l.holder)
	entry, err := leases.Get(ctx, l.key)
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		l.revision, err = leases.Create(ctx, l.key, value)
	case err != nil:
	case string(entry.Value()) == l.holder:
		l.revision, err = leases.Update(ctx, l.key, value, entry.Revision())
	default:
		return errTaken
	}
	if IsFenced(err) || errors.Is(err, jetstream.ErrKeyExists) {
		return errTaken
	}
	return err
}

func (l *lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseLife/2)
	defer cancel()
	renewed, err := l.store.leases.Update(ctx, l.key, []byte(l.holder), l.revision)
	if IsFenced(err) {
		return l.take(ctx)
	}
	if err == nil {
		l.revision = renewed
	}
	return err
}

// announce stores a report. One that fails is followed by the next.
func (s *Store) announce(ctx context.Context, key string, report []byte) {
	ctx, cancel := context.WithTimeout(ctx, leaseLife/2)
	defer cancel()
	if _, err := s.leases.Put(ctx, key, report); errors.Is(err, jetstream.ErrNoStreamResponse) {
		// The restart of a lone server removes a bucket that is in memory.
		_, _ = s.ensure(ctx, s.leaseSpec(), mayCreate)
	}
}

// withdraw deletes a key that is at the revision, or at any if that is 0. If that fails, the key expires.
func (s *Store) withdraw(ctx context.Context, key string, revision uint64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.leases.Delete(ctx, key, jetstream.LastRevision(revision))
}

// Roster is who runs now.
type Roster struct {
	// Instances are in the order of their start.
	Instances []InstanceReport
	// Holders has the instance's id for the key of each lease.
	Holders map[string]string
}

// Roster returns the instances and leases of one stage.
func (r *Run) Roster(ctx context.Context, stage string) (Roster, error) {
	return r.store.roster(ctx, stage+".>")
}

// roster reads the keys that match a filter.
func (s *Store) roster(ctx context.Context, filter string) (Roster, error) {
	present, bucket := Roster{Holders: map[string]string{}}, s.name("leases")
	stream, keys, err := s.keys(ctx, bucket, filter)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return present, nil
	}
	slices.Sort(keys)
	for _, key := range keys {
		stored, err := stream.GetLastMsgForSubject(ctx, keyPrefix(bucket)+key)
		switch {
		case errors.Is(err, jetstream.ErrMsgNotFound), err == nil && stored.Header.Get("KV-Operation") != "":
		case err != nil:
			return present, overNATS(err)
		case strings.Contains(key, instanceInfix):
			var report InstanceReport
			if err := event.Unmarshal(stored.Data, formatVersion, &report); err != nil {
				return present, fmt.Errorf("cannot read the report of instance %s: %w", key, err)
			}
			present.Instances = append(present.Instances, report)
		default:
			present.Holders[key] = string(stored.Data)
		}
	}
	return present, overNATS(err)
}

// running returns the stages of which an instance runs.
func (s *Store) running(ctx context.Context) (stages []string, err error) {
	present, err := s.roster(ctx, ">")
	for _, report := range present.Instances {
		stages = append(stages, report.Stage)
	}
	for key := range present.Holders {
		stage, _, _ := strings.Cut(key, ".")
		stages = append(stages, stage)
	}
	slices.Sort(stages)
	return slices.Compact(stages), err
}

// Running returns the stages that some process is running.
func (r *Run) Running(ctx context.Context) ([]string, error) { return r.store.running(ctx) }
