package stream

import (
	"context"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
)

// CaptureStatus is what capture last said of the source.
type CaptureStatus struct {
	Report ingest.Report `msgpack:"report"`
	// Reached is as in InstanceReport, which has a later one while capture runs.
	Reached int64 `msgpack:"reached,omitempty"`
	// Open says that capture runs or was killed, so the report may lack the tables that it has met last.
	Open bool `msgpack:"open,omitempty"`
	// Retained, if not nil, counts the bytes of its log that the source's server keeps for the pipeline.
	Retained *int64 `msgpack:"retained,omitempty"`
}

type packedStatus struct {
	S2 Packed[CaptureStatus] `msgpack:"s2"`
}

func (r *Run) statusKey() Key[packedStatus] { return KeyOf[packedStatus]("capture." + r.ID) }

// CaptureStatus returns the status, which is zero until capture has reported.
func (r *Run) CaptureStatus(ctx context.Context) (CaptureStatus, error) {
	stored, _, err := r.statusKey().Load(ctx, r.store)
	if err != nil {
		return CaptureStatus{}, err
	}
	return stored.S2.Unpack()
}

// SaveCaptureStatus replaces the status.
func (r *Run) SaveCaptureStatus(ctx context.Context, status CaptureStatus) error {
	compressed, err := Pack(status)
	if err != nil {
		return err
	}
	return r.statusKey().put(ctx, r.store, packedStatus{compressed})
}

// Failure is a stage's last error.
type Failure struct {
	Message string `msgpack:"message"`
	// At is in milliseconds since 1970.
	At int64 `msgpack:"at"`
	// Stopped says that it has ended an instance, and that none has started since.
	Stopped bool `msgpack:"stopped,omitempty"`
}

func (r *Run) failureKey(stage string) Key[Failure] {
	return KeyOf[Failure]("failure." + r.ID + "." + stage)
}

// Failure returns the last error of a stage, which is zero if it has had none.
func (r *Run) Failure(ctx context.Context, stage string) (Failure, error) {
	failure, _, err := r.failureKey(stage).Load(ctx, r.store)
	return failure, err
}

// noteFailure may fail for the very cause that it tells of. The log has that too.
func (r *Run) noteFailure(ctx context.Context, stage string, failure Failure) {
	const longest = 4 << 10
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	failure.Message = failure.Message[:min(len(failure.Message), longest)]
	failure.At = time.Now().UnixMilli()
	_ = r.failureKey(stage).put(ctx, r.store, failure)
}

func (r *Run) noteStart(ctx context.Context, stage string) {
	// The record is only for people.
	_, _ = r.failureKey(stage).Edit(ctx, r.store, func(failure *Failure) (stopped bool, _ error) {
		stopped = failure.Stopped
		failure.Stopped = false
		return stopped, nil
	})
}
