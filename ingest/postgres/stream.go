package postgres

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/jetcdc/jetcdc/internal/pgclient"
)

const (
	blockSize, waitingBlocks = 512 << 10, 4
	// The server sends each message by itself. Reading them as they come would wake this process for each, which costs
	// the server more than decoding does. So a read that has brought less than fullRead is followed by a pause.
	fullRead, readPause = 128 << 10, time.Millisecond
	statusInterval      = time.Second
	// unattendedAfter is how long blocks may wait. A server does not shut down while its messages are not taken.
	unattendedAfter = 30 * time.Second
	frameHeader     = 5
)

// errUnattended ends a stream whose messages were not taken for a while. It can be opened again at once.
var errUnattended = errors.New("the slot was not read for a while")

// stream is the messages of a slot. One goroutine calls next, and any may call confirm.
//
// The server is told of a flush position only by confirm, and for an instant. Else it could take this client for a
// synchronous standby, and would wait for the sink before it shuts down.
type stream struct {
	conn      net.Conn
	heartbeat time.Duration
	// blocks has whole frames. It is closed once failure is set.
	blocks  chan []byte
	failure error
	closed  chan struct{}
	once    sync.Once
	// isPatient is for a stream that cannot be opened again.
	isPatient atomic.Bool

	writing sync.Mutex
	// received is the position of the last keepalive, and heard when the server last sent anything, in milliseconds since 1970.
	received atomic.Uint64
	heard    atomic.Int64

	// block is what is left of the one at hand, and blockNumber counts the blocks.
	block       []byte
	blockNumber int
	message     message
}

// connectToWAL opens a session that takes the commands of replication.
func (s *Source) connectToWAL(ctx context.Context) (*session, error) {
	conn, err := s.server.Connect(ctx, map[string]string{"replication": "database"})
	if pgclient.HasCode(err, pgclient.Denied) {
		return nil, fmt.Errorf("the user %q may not replicate; run ALTER ROLE %s REPLICATION, or on Amazon RDS GRANT rds_replication TO %[2]s", s.server.User, pgclient.Name(s.server.User))
	}
	if err != nil {
		return nil, markOutage(err)
	}
	c := &session{ctx: ctx, conn: conn}
	if err := c.exec(liftTimeouts); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// startStream turns a session of connectToWAL into a stream of the transactions that commit at a position or later. After
// a failure the session is still one.
func (s *Source) startStream(c *session, slot, publication string, from lsn, withMessages bool) (*stream, error) {
	options := "proto_version '1', publication_names " + pgclient.Literal(pgclient.Name(publication))
	if withMessages {
		options += ", messages 'true'"
	}
	c.conn.Frontend().SendQuery(&pgproto3.Query{String: fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (%s)", pgclient.Name(slot), from, options)})
	if err := c.conn.Frontend().Flush(); err != nil {
		return nil, classify(err)
	}
	early, err := awaitCopyBoth(c)
	if err != nil {
		return nil, err
	}
	raw, err := c.conn.Hijack()
	if err != nil {
		return nil, classify(err)
	}
	st := &stream{conn: raw.Conn, heartbeat: s.heartbeat, blocks: make(chan []byte, waitingBlocks), closed: make(chan struct{})}
	st.heard.Store(time.Now().UnixMilli())
	go st.receive(early)
	go st.keepReporting()
	return st, nil
}

// awaitCopyBoth returns the frames that the library has read beyond the answer.
func awaitCopyBoth(c *session) (early []byte, err error) {
	var refusal error
	for isStreaming := false; !isStreaming || c.conn.Frontend().ReadBufferLen() > 0; {
		next, err := c.conn.ReceiveMessage(c.ctx)
		if err != nil {
			return nil, c.failure(err)
		}
		switch next := next.(type) {
		case *pgproto3.CopyBothResponse:
			isStreaming = true
		case *pgproto3.CopyData:
			if early, err = next.Encode(early); err != nil {
				return nil, err
			}
		case *pgproto3.ErrorResponse:
			refusal = pgconn.ErrorResponseToPgError(next)
			isStreaming = false
		case *pgproto3.ReadyForQuery:
			return nil, classify(refusal)
		}
	}
	return early, nil
}

func (s *stream) close() {
	s.once.Do(func() {
		close(s.closed)
		_ = s.conn.Close() // nothing is left to say
	})
}

func (s *stream) receive(buffer []byte) {
	defer close(s.blocks)
	defer s.close()
	for {
		whole, needed := s.scan(buffer)
		if whole > 0 {
			if s.failure = s.handOver(buffer[:whole:whole]); s.failure != nil {
				return
			}
			buffer = buffer[whole:]
		}
		if cap(buffer) < max(needed, len(buffer)+fullRead) {
			buffer = append(make([]byte, 0, max(needed, len(buffer)+blockSize)), buffer...)
		}
		var err error
		if buffer, err = s.fill(buffer); err != nil {
			s.failure = classify(err)
			return
		}
		s.heard.Store(time.Now().UnixMilli())
	}
}

// fill adds what the server has sent to a buffer. A failure after the first read shows again at the next call.
func (s *stream) fill(buffer []byte) ([]byte, error) {
	start := len(buffer)
	read := func() error {
		n, err := s.conn.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		return err
	}
	_ = s.conn.SetReadDeadline(time.Now().Add(3 * s.heartbeat)) // fails only once closed
	if err := read(); err != nil {
		return buffer, err
	}
	if len(buffer)-start >= fullRead || len(buffer) == cap(buffer) {
		return buffer, nil
	}
	time.Sleep(readPause)
	_ = s.conn.SetReadDeadline(time.Now().Add(readPause / 4))
	// TLS gives one record at a time, however many are waiting.
	_, isTLS := s.conn.(*tls.Conn)
	for more := true; more; {
		more = read() == nil && isTLS && len(buffer) < cap(buffer)
	}
	return buffer, nil
}

// cutFrame returns the kind and content of the first frame, and how long that is. The content is nil if some is missing.
func cutFrame(data []byte) (kind byte, content []byte, size int) {
	if len(data) < frameHeader {
		return 0, nil, frameHeader
	}
	size = max(frameHeader, 1+int(binary.BigEndian.Uint32(data[1:])))
	if size > len(data) {
		return data[0], nil, size
	}
	return data[0], data[frameHeader:size], size
}

const copyDataFrame, errorFrame, noticeFrame, settingFrame = 'd', 'E', 'N', 'S'

// scan returns how much of a buffer is whole frames, and the length of the one after. It answers keepalives, since
// their reader may be busy.
func (s *stream) scan(buffer []byte) (whole, needed int) {
	const keepaliveSize = 18
	for {
		kind, content, size := cutFrame(buffer[whole:])
		if content == nil {
			return whole, size
		}
		whole += size
		if kind != copyDataFrame || len(content) != keepaliveSize || content[0] != keepaliveMessage {
			continue
		}
		s.received.Store(binary.BigEndian.Uint64(content[1:]))
		if wantsReply := content[keepaliveSize-1] != 0; wantsReply {
			_ = s.send(s.appendStatus(nil, 0, false)) // a broken connection shows at the next read
		}
	}
}

func (s *stream) handOver(block []byte) error {
	var unattended <-chan time.Time
	if !s.isPatient.Load() {
		unattended = time.After(unattendedAfter)
	}
	select {
	case s.blocks <- block:
		return nil
	case <-s.closed:
		return interrupted(net.ErrClosed)
	case <-unattended:
		return errUnattended
	}
}

func (s *stream) appendStatus(out []byte, flushed lsn, wantsReply bool) []byte {
	const statusUpdate, size = 'r', 4 + 1 + 4*8 + 1
	out = binary.BigEndian.AppendUint32(append(out, copyDataFrame), size)
	out = binary.BigEndian.AppendUint64(append(out, statusUpdate), s.received.Load())
	out = binary.BigEndian.AppendUint64(out, uint64(flushed))
	out = binary.BigEndian.AppendUint64(out, uint64(flushed))
	out = binary.BigEndian.AppendUint64(out, uint64(time.Now().UnixMicro()-1000*postgresEpoch))
	if wantsReply {
		return append(out, 1)
	}
	return append(out, 0)
}

func (s *stream) send(frames []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(3 * s.heartbeat)) // fails only once closed
	_, err := s.conn.Write(frames)
	return err
}

// confirm lets the server forget what lies before a position.
func (s *stream) confirm(flushed lsn) error {
	return s.send(s.appendStatus(s.appendStatus(nil, flushed, false), 0, false))
}

// askForKeepalive has the server tell how far it has read. A broken connection shows at the next read.
func (s *stream) askForKeepalive() { _ = s.send(s.appendStatus(nil, 0, true)) }

// keepReporting goes on while the pipeline is full, or the server would end the connection.
func (s *stream) keepReporting() {
	ticks := time.NewTicker(min(statusInterval, s.heartbeat))
	defer ticks.Stop()
	for {
		select {
		case <-s.closed:
			return
		case <-ticks.C:
			isSilent := time.Since(time.UnixMilli(s.heard.Load())) >= s.heartbeat
			_ = s.send(s.appendStatus(nil, 0, isSilent))
		}
	}
}

// next returns a message that is valid until the next call, or nil if none has come for so long.
func (s *stream) next(ctx context.Context, patience time.Duration) (*message, error) {
	for {
		if len(s.block) == 0 {
			if err := s.awaitBlock(ctx, patience); err != nil || len(s.block) == 0 {
				return nil, err
			}
		}
		kind, content, size := cutFrame(s.block)
		s.block = s.block[size:]
		switch kind {
		case copyDataFrame:
			return &s.message, s.message.parse(content)
		case errorFrame:
			var refusal pgproto3.ErrorResponse
			if err := refusal.Decode(content); err != nil {
				return nil, errMalformed
			}
			return nil, classify(pgconn.ErrorResponseToPgError(&refusal))
		case noticeFrame, settingFrame:
		default:
			return nil, interrupted(errors.New("PostgreSQL has ended the slot's stream"))
		}
	}
}

func (s *stream) awaitBlock(ctx context.Context, patience time.Duration) error {
	select {
	case block, isOpen := <-s.blocks:
		if !isOpen {
			return s.failure
		}
		s.block = block
		s.blockNumber++
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return ctx.Err()
}

// peek shows the messages that have arrived with the one at hand, until visit returns false.
func (s *stream) peek(visit func(*message) bool) {
	var next message
	for rest := s.block; len(rest) > 0; {
		kind, content, size := cutFrame(rest)
		rest = rest[size:]
		if kind != copyDataFrame || next.parse(content) != nil || !visit(&next) {
			return
		}
	}
}
