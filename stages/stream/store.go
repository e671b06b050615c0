// Package stream is all that the stages know of JetStream: writing, reading, resuming, purging and leases.
//
// Recovery has one path. Whatever goes wrong with the server, a stage forgets what it held in memory and starts
// again from its checkpoint (see Run.Serve), exactly as it would after a crash.
package stream

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetcdc/jetcdc/schema/event"
)

// formatVersion covers the records in the state bucket and the headers of messages.
const formatVersion = 1

const (
	runKey         = "run"
	requestTimeout = 15 * time.Second
)

// ErrNeverRan is returned by Store.Current for a pipeline that has no run.
var ErrNeverRan = errors.New("the pipeline has not run yet")

// Store is the part of a pipeline's state that outlives a reset.
type Store struct {
	js       jetstream.JetStream
	pipeline string
	slug     string
	state    jetstream.KeyValue
	leases   jetstream.KeyValue
}

// Identity is what a run's state belongs to. An empty part is one that this process does not know.
type Identity struct {
	Source string `msgpack:"source,omitempty"`
	Sink   string `msgpack:"sink,omitempty"`
	Rules  string `msgpack:"rules,omitempty"`
}

type runRecord struct {
	ID         string   `msgpack:"id"`
	Superseded []string `msgpack:"superseded,omitempty"`
	Identity   Identity `msgpack:"identity"`
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// slug makes a pipeline's name safe in subjects and stream names, and keeps different names apart.
func slug(name string) string {
	const longest = 40
	safe := unsafeInName.ReplaceAllString(name, "-")
	if safe == name && len(name) <= longest {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return safe[:min(len(safe), longest)] + "-" + hex.EncodeToString(sum[:4])
}

func randomID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// Open finds or creates the state of the named pipeline.
func Open(ctx context.Context, conn *nats.Conn, pipeline string) (*Store, error) {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	s := &Store{js: js, pipeline: pipeline, slug: slug(pipeline)}
	if s.state, err = s.bucket(ctx, jetstream.KeyValueConfig{Bucket: s.name("state")}); err != nil {
		return nil, err
	}
	s.leases, err = s.bucket(ctx, s.leaseConfig())
	return s, err
}

// name joins with underscores, which no slug contains.
func (s *Store) name(parts ...string) string {
	return "jetcdc_" + s.slug + "_" + strings.Join(parts, "_")
}

func (s *Store) bucket(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	bucket, err := s.js.KeyValue(ctx, config.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = s.js.CreateOrUpdateKeyValue(ctx, config)
	}
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
		return nil, errors.New("the NATS server has no JetStream; start it with --jetstream")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open bucket %s: %w", config.Bucket, err)
	}
	return bucket, nil
}

// load reads a record from the state bucket. Its revision is 0 if it does not exist.
func load[T any](ctx context.Context, s *Store, key string) (record T, revision uint64, err error) {
	entry, err := s.state.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return record, 0, nil
	}
	if err != nil {
		return record, 0, overNATS(err)
	}
	if err := event.Unmarshal(entry.Value(), formatVersion, &record); err != nil {
		return record, 0, fmt.Errorf("cannot read the state of pipeline %q: %w", s.pipeline, err)
	}
	return record, entry.Revision(), nil
}

// save replaces a record, unless it has changed since the given revision.
func save[T any](ctx context.Context, s *Store, key string, record T, revision uint64) (uint64, error) {
	data, err := event.Marshal(formatVersion, &record)
	if err != nil {
		return 0, err
	}
	return s.state.Update(ctx, key, data, revision)
}

// Start joins the pipeline's run, or begins its first. It refuses a run that belongs to another source, sink
// or set of rules, unless that run has delivered nothing and can be dropped.
func (s *Store) Start(ctx context.Context, identity Identity, budget int64) (*Run, error) {
	for {
		record, revision, err := load[runRecord](ctx, s, runKey)
		if err != nil {
			return nil, err
		}
		if revision == 0 {
			record.ID = randomID()
		}
		before := record.Identity
		if conflict := record.Identity.adopt(identity); conflict != "" {
			if err := s.dropIfUnused(ctx, record, conflict); err != nil {
				return nil, err
			}
			continue
		}
		if revision == 0 || record.Identity != before {
			if _, err := save(ctx, s, runKey, record, revision); isFenced(err) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		return s.openRun(ctx, record, budget)
	}
}

// adopt fills in the parts that were unknown, and describes the first that differs.
func (i *Identity) adopt(other Identity) (conflict string) {
	for _, part := range []struct {
		stored         *string
		given, differs string
	}{
		{&i.Source, other.Source, fmt.Sprintf("its state belongs to the source %q, not %q", i.Source, other.Source)},
		{&i.Sink, other.Sink, fmt.Sprintf("its state belongs to the sink %q, not %q", i.Sink, other.Sink)},
		{&i.Rules, other.Rules, "its transform or route rules, or the time zone that they use, have changed since it ran"},
	} {
		if *part.stored == "" {
			*part.stored = part.given
		} else if part.given != "" && part.given != *part.stored {
			return part.differs
		}
	}
	return ""
}

func (s *Store) dropIfUnused(ctx context.Context, record runRecord, conflict string) error {
	evolved, err := s.js.Stream(ctx, s.name(record.ID, string(Evolved)))
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if err == nil && evolved.CachedInfo().State.LastSeq > 0 || s.Reset(ctx) != nil {
		return fmt.Errorf("cannot resume pipeline %q: %s; undo the edit, give this pipeline another pipeline.name, or run jetcdc reset to start over", s.pipeline, conflict)
	}
	return nil
}

// Current returns the pipeline's run for reading. It fails with ErrNeverRan if there is none.
func (s *Store) Current(ctx context.Context) (*Run, error) {
	record, revision, err := load[runRecord](ctx, s, runKey)
	if err != nil {
		return nil, err
	}
	if revision == 0 {
		return nil, ErrNeverRan
	}
	run, err := s.openRun(ctx, record, 0)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, ErrNeverRan
	}
	return run, err
}

// Reset supersedes the run and deletes its streams. It refuses while a stage is running.
func (s *Store) Reset(ctx context.Context) error {
	if running, err := s.running(ctx); err != nil {
		return err
	} else if len(running) > 0 {
		return fmt.Errorf("pipeline %q is running (%s); stop it first", s.pipeline, strings.Join(running, ", "))
	}
	record, revision, err := load[runRecord](ctx, s, runKey)
	if err != nil || revision == 0 {
		return err
	}
	superseded := append(slices.Clone(record.Superseded), record.ID)
	if _, err := save(ctx, s, runKey, runRecord{ID: randomID(), Superseded: superseded}, revision); err != nil {
		return err
	}
	// Every superseded run is looked for, so that a reset cut short is finished by the next.
	names := s.js.StreamNames(ctx)
	var stale []string
	for name := range names.Name() {
		for _, id := range superseded {
			if strings.Contains(name, s.name(id, "")) {
				stale = append(stale, name)
			}
		}
	}
	err = names.Err()
	for _, name := range stale {
		err = errors.Join(err, s.js.DeleteStream(ctx, name))
	}
	for _, key := range []string{cursorKey(record.ID), barrierKey(record.ID), statusKey(record.ID), resyncKey(record.ID)} {
		err = errors.Join(err, s.state.Purge(ctx, key))
	}
	return err
}
