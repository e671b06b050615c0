package stream

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetcdc/jetcdc/schema/store"
)

// The server's codes for which the client has no name.
const (
	errCodeAccountFull         = 10002
	errCodeNoPeers             = 10005
	errCodeTooManyConsumers    = 10026
	errCodeTooManyStreams      = 10027
	errCodeInsufficientStorage = 10047
	errCodeNameInUse           = 10058
	errCodeNotClustered        = 10074
	errCodeStoreFailed         = 10077
	errCodeLimitRequired       = 10113
	errCodeNoTier              = 10120
	errCodeStreamTooLarge      = 10122
)

// ErrRestart marks an error after which a stage starts again from its checkpoint.
var ErrRestart = errors.New("interrupted")

// ErrDamaged marks a stream that has lost a batch or holds a wrong one.
var ErrDamaged = errors.New("stored batches were lost or replaced; " + store.DamageRemedy)

func damaged(stream, format string, args ...any) error {
	return fmt.Errorf("stream %s %s: %w", stream, fmt.Sprintf(format, args...), ErrDamaged)
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	var refusal *jetstream.APIError
	return errors.As(err, &refusal) && refusal.ErrorCode == code
}

// IsFenced reports whether a write was refused because another came first.
func IsFenced(err error) bool {
	return hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) || hasCode(err, jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// overNATS adds ErrRestart to the errors of a call to the server that may pass by themselves.
func overNATS(err error) error {
	var refusal *jetstream.APIError
	switch {
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, ErrRestart), errors.Is(err, ErrDamaged):
		return err
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("the pipeline's streams are gone; if jetcdc reset removed them, start this process again: %w", err)
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return fmt.Errorf("%w: the connection to NATS is down", ErrRestart)
	case IsFenced(err):
		return fmt.Errorf("%w: %w", ErrRestart, err)
	case hasCode(err, errCodeStoreFailed):
		return fmt.Errorf("NATS cannot store a message; see that its disk has room: %w", err)
	case hasCode(err, errCodeAccountFull):
		return fmt.Errorf("the NATS account has reached its max_file (%w); nothing is lost, so raise that limit and run again", err)
	case hasCode(err, errCodeTooManyConsumers):
		// The consumers of a killed instance expire, and a tap's end with it.
		return fmt.Errorf("%w: a stream has as many consumers as NATS allows (%w); if that lasts, raise the account's max_consumers", ErrRestart, err)
	case errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("%w; raise max_payload for the NATS server and the account", err)
	case errors.Is(err, nats.ErrConnectionClosed):
		return err
	case errors.As(err, &refusal) && refusal.Code == http.StatusBadRequest:
		return err
	default:
		// A server that cannot write does not answer.
		return fmt.Errorf("%w: NATS: %w; if that lasts, see that its nodes are up and their disks have room", ErrRestart, err)
	}
}
