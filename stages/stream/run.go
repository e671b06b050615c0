package stream

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetcdc/jetcdc/schema/registry"
)

// Name is one of a run's streams.
type Name string

// The streams, in the order in which a batch passes them.
const (
	Captured    Name = "CAPTURED"
	Routed      Name = "ROUTED"
	Transformed Name = "TRANSFORMED"
	Evolved     Name = "EVOLVED"
	// Dirty lies aside, and holds the records that were skipped.
	Dirty Name = "DIRTY"
)

// MinBudget is the smallest buffer in which an ordinary message is refused only when the stream is crowded.
const MinBudget = 8 << 20

// Run is a pipeline's state from one reset to the next. Its id is in the name of every stream and subject, so a
// process left over from an earlier run can neither write to this one nor purge it.
type Run struct {
	ID string
	// Superseded are the ids of the runs that a reset has ended.
	Superseded []string
	Registry   *registry.Registry

	store  *Store
	budget int64
	logs   map[Name]*log
	// memory holds what a stage must remember that is too large for each message.
	memory jetstream.ObjectStore
}

// log is a stream together with the bucket for its batches that are too large for a message.
type log struct {
	name         Name
	subject      string
	stream       jetstream.Stream
	objects      jetstream.ObjectStore
	objectStream jetstream.Stream
	js           jetstream.JetStream
}

// openRun creates what is missing, unless budget is 0.
func (s *Store) openRun(ctx context.Context, record runRecord, budget int64) (*Run, error) {
	run := &Run{ID: record.ID, Superseded: record.Superseded, store: s, budget: budget, logs: map[Name]*log{}}
	for _, name := range []Name{Captured, Routed, Transformed, Evolved, Dirty} {
		opened, err := run.openLog(ctx, name)
		if name == Dirty && errors.Is(err, jetstream.ErrStreamNotFound) {
			continue // a run from before that stream existed gets it at its next start
		}
		if err != nil {
			return nil, fmt.Errorf("cannot open stream %s: %w", name, err)
		}
		run.logs[name] = opened
	}
	schemas, err := s.bucket(ctx, jetstream.KeyValueConfig{Bucket: s.name(run.ID, "schemas")})
	if err != nil {
		return nil, err
	}
	run.Registry = registry.New(schemaBucket{schemas})
	run.memory, err = run.objectStore(ctx, s.name(run.ID, "memory"))
	return run, err
}

func (r *Run) openLog(ctx context.Context, name Name) (*log, error) {
	const errCodeInsufficientStorage = 10047
	js := r.store.js
	l := &log{name: name, js: js, subject: strings.Join([]string{"jetcdc", r.store.slug, r.ID, strings.ToLower(string(name))}, ".")}
	config := jetstream.StreamConfig{Name: r.store.name(r.ID, string(name)), Subjects: []string{l.subject}}
	var err error
	if l.stream, err = js.Stream(ctx, config.Name); err == nil {
		config = l.stream.CachedInfo().Config
	}
	// TRANSFORMED has no limit: the one batch that its reader lacks must always fit. ROUTED bounds it, as
	// the Ledger does DIRTY.
	limit := r.budget
	if name == Transformed || name == Dirty {
		limit = -1
	}
	// A limit below what the stream holds would make the server drop messages, so it waits for a later start.
	resize := err == nil && config.MaxBytes != limit && int64(l.stream.CachedInfo().State.Bytes) < limit/2
	if r.budget > 0 && (resize || errors.Is(err, jetstream.ErrStreamNotFound)) {
		config.MaxBytes, config.Discard = limit, jetstream.DiscardNew
		l.stream, err = js.CreateOrUpdateStream(ctx, config)
	}
	if hasCode(err, errCodeInsufficientStorage) {
		return nil, fmt.Errorf("%w; give the NATS server more storage or lower pipeline.buffer.size", err)
	}
	if err != nil {
		return nil, err
	}
	if l.objects, err = r.objectStore(ctx, config.Name); err != nil {
		return nil, err
	}
	l.objectStream, err = js.Stream(ctx, "OBJ_"+config.Name)
	return l, err
}

func (r *Run) objectStore(ctx context.Context, bucket string) (jetstream.ObjectStore, error) {
	objects, err := r.store.js.ObjectStore(ctx, bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return r.store.js.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: bucket})
	}
	return objects, err
}

// Budget is the number of bytes that each stream may hold.
func (r *Run) Budget() int64 {
	return min(r.budget, r.logs[Evolved].stream.CachedInfo().Config.MaxBytes)
}

// Last returns the number of the last batch in a stream with a single writer.
func (r *Run) Last(ctx context.Context, name Name) (uint64, error) {
	state, err := r.logs[name].state(ctx)
	return state.LastSeq, err
}

// stateOf asks through a new handle, since a handle's Info is not safe for concurrent use.
func stateOf(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream) (jetstream.StreamState, error) {
	fresh, err := js.Stream(ctx, stream.CachedInfo().Config.Name)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return fresh.CachedInfo().State, nil
}

func (l *log) state(ctx context.Context) (jetstream.StreamState, error) {
	return stateOf(ctx, l.js, l.stream)
}

// usage is what a log holds.
type usage struct{ messages, objects jetstream.StreamState }

func (u usage) bytes() int64 { return int64(u.messages.Bytes + u.objects.Bytes) }

// crowded is the level from which a writer may have to wait, and so from which the sink must not.
func (u usage) crowded(budget int64) bool { return u.bytes() > budget/4*3 }

// usage looks at the objects first, which the janitor relies on.
func (l *log) usage(ctx context.Context) (u usage, err error) {
	if u.objects, err = stateOf(ctx, l.js, l.objectStream); err == nil {
		u.messages, err = l.state(ctx)
	}
	return u, err
}

type schemaBucket struct{ bucket jetstream.KeyValue }

func (b schemaBucket) Put(ctx context.Context, key string, value []byte) error {
	_, err := b.bucket.Put(ctx, key, value)
	return overNATS(err)
}

func (b schemaBucket) Get(ctx context.Context, key string) ([]byte, error) {
	entry, err := b.bucket.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, overNATS(err)
	}
	return entry.Value(), nil
}
