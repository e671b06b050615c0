package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/internal/kafkaclient"
	"github.com/jetcdc/jetcdc/schema"
)

// transactions makes delivery exactly once.
//
//   - Every transaction with rows ends with a position: the last batch in it. It holds whole batches.
//   - The transactional id is the same for each writer of a lane. Taking it fences the writer before, and
//     ends that writer's open transaction, so the position that is read afterwards is final.
//   - A commit whose outcome is unknown is therefore never repeated: the next writer reads what became of it.
type transactions struct {
	identity identity
	// id is this lane's.
	id         string
	session    egress.Session
	properties *kafkaclient.Properties
	producer   *producer

	// earlier is the position's topic as it was when this writer took the id, and ledger what it said then.
	earlier span
	ledger
	// unsent are the positions that the next commit stores.
	unsent map[schema.ID]tablePosition

	committed egress.Mark
	// began is zero between transactions. beganAs is who the producer was then.
	began   time.Time
	beganAs producerID
}

type producerID struct {
	id    int64
	epoch int16
}

func newTransactions(s *Sink, session egress.Session, owner identity, id string) *transactions {
	return &transactions{identity: owner, id: id, session: session, properties: &s.client, unsent: map[schema.ID]tablePosition{}}
}

func (t *transactions) clientOptions() []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(t.id), kgo.TransactionTimeout(t.properties.Producing.TransactionTimeout)}
}

// bounded limits a request that the client repeats for as long as the brokers are busy.
func (t *transactions) bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(t.producer.ctx, max(t.properties.Producing.DeliveryTimeout, time.Second))
}

func (t *transactions) identify() (who producerID, err error) {
	ctx, cancel := t.bounded()
	defer cancel()
	who.id, who.epoch, err = t.producer.client.ProducerID(ctx)
	switch {
	case err == nil && who.id < 0:
		err = errNoTransactions
	case kafkaclient.Passing(err):
		err = fmt.Errorf("%w; if that lasts, see that there are as many brokers as their transaction.state.log.replication.factor, or %s", err, guaranteeRemedy)
	}
	return who, t.blame(err)
}

func (t *transactions) blame(err error) error {
	if err != nil {
		err = fmt.Errorf("transactional id %q: %w", t.id, err)
	}
	return t.producer.blame(err)
}

// begin does nothing if a transaction is open.
func (t *transactions) begin() (err error) {
	if !t.began.IsZero() {
		return nil
	}
	if t.beganAs, err = t.identify(); err != nil {
		return err
	}
	t.began = time.Now()
	return t.blame(t.producer.client.BeginTransaction())
}

// overdue leaves half of the brokers' time-out for the next batch and the commit.
func (t *transactions) overdue() bool {
	return !t.began.IsZero() && time.Since(t.began) > t.properties.Producing.TransactionTimeout/2
}

func (t *transactions) commit(mark egress.Mark) error {
	if t.began.IsZero() && len(t.unsent) == 0 {
		return t.producer.failure()
	}
	record, err := t.positionRecord(mark)
	if err != nil {
		return err
	}
	if err := t.begin(); err != nil {
		return err
	}
	if err := t.sendTablePositions(); err != nil {
		return err
	}
	if err := t.endWith(record); err != nil {
		return err
	}
	t.committed = mark
	t.session.Committed(positionTable, mark.Batch)
	return nil
}

// endWith commits the open transaction with one more record.
func (t *transactions) endWith(record *kgo.Record) error {
	if err := t.producer.send(record, t.producer.awaiter("the sink's position")); err != nil {
		return err
	}
	if err := t.producer.flush(); err != nil {
		return err
	}
	// The client may renew its epoch unasked, and would then commit only the records sent since.
	if who, err := t.identify(); err != nil {
		return err
	} else if who != t.beganAs {
		return errProducerReplaced
	}
	ctx, cancel := t.bounded()
	defer cancel()
	t.began = time.Time{}
	return t.blame(t.producer.client.EndTransaction(ctx, kgo.TryCommit))
}

// abort spares readers the wait behind an open transaction. If it fails, the next writer or the time-out aborts it.
func (t *transactions) abort() {
	if t.began.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.producer.ctx), 2*time.Second)
	defer cancel()
	if t.producer.client.AbortBufferedRecords(ctx) == nil {
		_ = t.producer.client.EndTransaction(ctx, kgo.TryAbort)
	}
}
