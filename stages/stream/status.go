package stream

import (
	"context"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema/event"
)

func statusKey(run string) string { return "capture." + run }

func resyncKey(run string) string { return "resync." + run }

// CaptureStatus is what capture last said of itself.
type CaptureStatus struct {
	Report ingest.Report `msgpack:"report"`
	// Failure is why capture has stopped or is starting again. It is empty once the source is read again.
	Failure string `msgpack:"failure,omitempty"`
	// FailedAt is in milliseconds since 1970.
	FailedAt int64 `msgpack:"failed-at,omitempty"`
}

// packedStatus is compressed, so that thousands of tables fit in a message.
type packedStatus struct {
	S2 []byte `msgpack:"s2"`
}

// CaptureStatus returns the status, which is zero until capture has reported.
func (r *Run) CaptureStatus(ctx context.Context) (status CaptureStatus, err error) {
	packed, revision, err := load[packedStatus](ctx, r.store, statusKey(r.ID))
	if err != nil || revision == 0 {
		return status, err
	}
	data, err := s2.Decode(nil, packed.S2)
	if err == nil {
		err = event.Unmarshal(data, formatVersion, &status)
	}
	return status, err
}

// SaveCaptureStatus replaces the status.
func (r *Run) SaveCaptureStatus(ctx context.Context, status CaptureStatus) error {
	data, err := event.Marshal(formatVersion, &status)
	if err == nil {
		data, err = event.Marshal(formatVersion, &packedStatus{S2: s2.Encode(nil, data)})
	}
	if err == nil {
		_, err = r.store.state.Put(ctx, statusKey(r.ID), data)
	}
	return err
}

// Resyncs returns the requests to copy tables again, oldest first. The source knows which it has taken.
func (r *Run) Resyncs(ctx context.Context) ([]ingest.Resync, error) {
	requests, _, err := load[[]ingest.Resync](ctx, r.store, resyncKey(r.ID))
	return requests, err
}

// RequestResync files a request under the next number. Only the latest that the source has taken are kept: its
// report may be ahead of its checkpoint.
func (r *Run) RequestResync(ctx context.Context, request ingest.Resync, taken int) error {
	const kept = 1000
	for {
		requests, revision, err := load[[]ingest.Resync](ctx, r.store, resyncKey(r.ID))
		if err != nil {
			return err
		}
		if request.Number = 1; len(requests) > 0 {
			request.Number += requests[len(requests)-1].Number
		}
		requests = slices.DeleteFunc(requests, func(old ingest.Resync) bool { return old.Number <= taken-kept })
		if _, err = save(ctx, r.store, resyncKey(r.ID), append(requests, request), revision); !isFenced(err) {
			return overNATS(err)
		}
	}
}

// Running returns the stages that some process is running.
func (r *Run) Running(ctx context.Context) ([]string, error) { return r.store.running(ctx) }
