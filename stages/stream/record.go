package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetcdc/jetcdc/schema/event"
)

// formatVersion covers the headers of messages, and the records in buckets that name no other.
const formatVersion = 1

// key is where a record of type T lies in the state bucket.
type key[T any] struct {
	name    string
	version int
}

func keyOf[T any](name string) key[T] { return key[T]{name, formatVersion} }

// load reads the record. Its revision is 0 if it does not exist.
func (k key[T]) load(ctx context.Context, s *Store) (record T, revision uint64, err error) {
	entry, err := s.state.Get(ctx, k.name)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return record, 0, nil
	}
	if err != nil {
		return record, 0, overNATS(err)
	}
	if err := event.Unmarshal(entry.Value(), k.version, &record); err != nil {
		return record, 0, fmt.Errorf("cannot read the state of pipeline %q: %w", s.pipeline, err)
	}
	return record, entry.Revision(), nil
}

// save replaces the record, unless it has changed since the given revision; see isFenced.
func (k key[T]) save(ctx context.Context, s *Store, record T, revision uint64) (uint64, error) {
	data, err := event.Marshal(k.version, &record)
	if err != nil {
		return 0, err
	}
	revision, err = s.state.Update(ctx, k.name, data, revision)
	return revision, overNATS(err)
}

// put replaces the record, whatever it is.
func (k key[T]) put(ctx context.Context, s *Store, record T) error {
	data, err := event.Marshal(k.version, &record)
	if err != nil {
		return err
	}
	_, err = s.state.Put(ctx, k.name, data)
	return overNATS(err)
}

// edit saves what change makes of the record, if it reports a change. After a rival's save it is called again.
func (k key[T]) edit(ctx context.Context, s *Store, change func(*T) (bool, error)) (T, error) {
	for {
		record, revision, err := k.load(ctx, s)
		if err != nil {
			return record, err
		}
		if changed, err := change(&record); err != nil || !changed {
			return record, err
		}
		if _, err := k.save(ctx, s, record, revision); !isFenced(err) {
			return record, err
		}
	}
}

// packed is a record compressed, so that thousands of tables fit in a message.
type packed[T any] []byte

func pack[T any](record T) (packed[T], error) {
	data, err := event.Marshal(formatVersion, &record)
	return s2.Encode(nil, data), err
}

func (p packed[T]) unpack() (record T, err error) {
	if len(p) == 0 {
		return record, nil
	}
	data, err := s2.Decode(nil, p)
	if err == nil {
		err = event.Unmarshal(data, formatVersion, &record)
	}
	return record, err
}
