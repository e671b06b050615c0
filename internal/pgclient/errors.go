package pgclient

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// The SQLSTATE codes that connectors tell apart.
const (
	Denied             = "42501"
	UndefinedTable     = "42P01"
	UndefinedColumn    = "42703"
	UndefinedObject    = "42704"
	UndefinedSchema    = "3F000"
	TooManyConnections = "53300"
	ObjectInUse        = "55006"
	LockNotAvailable   = "55P03"

	invalidAuthorization = "28000"
	invalidPassword      = "28P01"
	unknownDatabase      = "3D000"
	protocolViolation    = "08P01"
	readOnlyTransaction  = "25006"
	idleInTransaction    = "25P03"
)

// HasCode reports whether the server has answered with one of the codes.
func HasCode(err error, codes ...string) bool {
	answer, isAnswer := errors.AsType[*pgconn.PgError](err)
	return isAnswer && slices.Contains(codes, answer.Code)
}

// MayPass reports whether a call of the library has failed for the state of the connection or the server, and not for what it asks.
func MayPass(err error) bool {
	answer, isAnswer := errors.AsType[*pgconn.PgError](err)
	if !isAnswer {
		return !errors.Is(err, context.Canceled)
	}
	// These classes are of connections, rolled-back transactions, resources and an operator's doing.
	inClass := func(class string) bool { return strings.HasPrefix(answer.Code, class) }
	return slices.ContainsFunc([]string{"08", "40", "53", "57"}, inClass) && answer.Code != protocolViolation ||
		HasCode(err, LockNotAvailable, ObjectInUse, readOnlyTransaction, idleInTransaction)
}

// Cause drops the layers in which the library wraps an error.
func Cause(err error) error {
	if answer, isAnswer := errors.AsType[*pgconn.PgError](err); isAnswer {
		return answer
	}
	if network, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return network.Err
	}
	if connecting, isConnecting := errors.AsType[*pgconn.ConnectError](err); isConnecting {
		return connecting.Unwrap()
	}
	return err
}
