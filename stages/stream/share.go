package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	sharedConsumer = "transform"
	// ackWait is how long the batch of a dead copy stalls the pipeline.
	ackWait = 2 * time.Second
)

// Share passes batches of ROUTED through change to TRANSFORMED, in competition with other copies, until ctx
// ends or something fails. A batch is acknowledged after it is published, so TRANSFORMED may hold it out of
// order or twice; Ordered puts that right.
func (r *Run) Share(ctx context.Context, change func(*Message) error) error {
	in := r.logs[Routed]
	consumer, err := in.stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: sharedConsumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxDeliver: -1,
	})
	if err != nil {
		return overNATS(err)
	}
	for {
		fetchCtx, cancel := context.WithTimeout(ctx, fetchWait)
		message, err := consumer.Next(jetstream.FetchContext(fetchCtx))
		cancel()
		switch {
		case err == nil:
			err = r.handle(ctx, message, change)
		case ctx.Err() != nil:
			err = ctx.Err()
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, jetstream.ErrNoMessages), errors.Is(err, nats.ErrTimeout):
			err = r.checkShared(ctx)
		default:
			err = overNATS(err)
		}
		if err != nil {
			return err
		}
	}
}

// checkShared follows a silence, which is also all that shows of a consumer that the server has lost.
func (r *Run) checkShared(ctx context.Context) error {
	_, err := r.logs[Routed].stream.Consumer(ctx, sharedConsumer)
	if err == nil {
		r.Meter.Passed()
	}
	return overNATS(err)
}

func (r *Run) handle(ctx context.Context, delivery jetstream.Msg, change func(*Message) error) error {
	working, done := context.WithCancel(ctx)
	defer done()
	go func() {
		for sleep(working, ackWait/3) == nil {
			_ = delivery.InProgress() // else another copy repeats the work
		}
	}()
	if err := r.transform(ctx, delivery, change); err != nil {
		_ = delivery.Nak() // else it comes again after ackWait
		return err
	}
	r.Meter.Passed()
	return overNATS(delivery.Ack())
}

func (r *Run) transform(ctx context.Context, delivery jetstream.Msg, change func(*Message) error) error {
	in, out := r.logs[Routed], r.logs[Transformed]
	e, err := in.delivered(delivery)
	if err != nil {
		return err
	}
	if e.Edits > r.Rulebook.Edits {
		return errRulesEdited
	}
	message, err := in.open(ctx, e)
	if errors.Is(err, ErrDamaged) {
		// A late repeat of a batch that schema-evolve has passed on may find its object purged.
		if passed, lastErr := r.Last(ctx, Evolved); lastErr != nil || passed >= e.Number {
			return overNATS(lastErr)
		}
	}
	if err != nil {
		return err
	}
	r.Meter.Count(message.Batch.Runs)
	if err := change(message); err != nil {
		return err
	}
	result := envelope{Link: e.Link, Stamps: e.Stamps}
	result.Edits = r.Rulebook.Edits
	if result.body, err = message.Batch.Encode(); err != nil {
		return err
	}
	if err := out.spill(ctx, &result); err != nil {
		return err
	}
	_, err = out.js.PublishMsg(ctx, result.message(out.subject))
	return overNATS(err)
}
