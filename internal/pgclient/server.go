// Package pgclient connects to PostgreSQL and to servers that speak its protocol, for the source and the sinks.
package pgclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/internal/remote"
	"github.com/jetcdc/jetcdc/internal/retry"
)

// Server is how a database is reached. Load must succeed before Connect.
type Server struct {
	// Product is what messages call the server.
	Product                  string
	Host                     string
	Port                     int
	User, Password, Database string
	TLS                      TLS
	ConnectTimeout           time.Duration
	Contact                  retry.Contact
}

// Options declares the keys that the postgres source and sink share. userDoc says what the user must be allowed.
func (s *Server) Options(userDoc string) []option.Option {
	return []option.Option{
		option.Text(&s.Host, "hostname", "", "The server's host.").Mandatory(),
		option.Int(&s.Port, "port", "5432", 1, math.MaxUint16, "The server's port."),
		option.Text(&s.User, "username", "", userDoc).Mandatory(),
		option.Text(&s.Password, "password", "", "The user's password.").Mandatory(),
		option.Duration(&s.ConnectTimeout, "connect.timeout", "30s", "How long a connection may take to open."),
	}
}

// Load checks the options, and reads the files that they name. Its errors are of type *option.Error.
func (s *Server) Load() error {
	if _, _, err := net.SplitHostPort(s.Host); err == nil || strings.Contains(s.Host, "/") {
		return &option.Error{Key: "hostname", Err: errors.New("it takes the host alone, and no URL; give the port under port")}
	}
	return s.TLS.load()
}

// Address is the host and the port.
func (s *Server) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// sessionSettings fix how values are spelled, whatever the server, the database or the role have for defaults.
var sessionSettings = map[string]string{
	"application_name": "jetcdc", "client_encoding": "UTF8", "standard_conforming_strings": "on", "search_path": "pg_catalog",
	"DateStyle": "ISO", "TimeZone": "UTC", "IntervalStyle": "iso_8601", "extra_float_digits": "3", "bytea_output": "hex",
}

// Config returns that of a session with further settings. Nothing in it comes from PG variables or files.
func (s *Server) Config(settings map[string]string) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig("host=localhost sslmode=disable target_session_attrs=any")
	if err != nil {
		return nil, fmt.Errorf("%w; unset the environment's PG variables, which jetcdc does not use", err)
	}
	config.Host = s.Host
	config.Port = uint16(s.Port)
	config.User = s.User
	config.Password = s.Password
	config.Database = s.Database
	config.ConnectTimeout = s.ConnectTimeout
	config.RuntimeParams = maps.Clone(sessionSettings)
	maps.Copy(config.RuntimeParams, settings)

	// A query may rightly be silent for long, so it is the system that notices a dead peer.
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4}}
	config.DialFunc = dialer.DialContext
	attempts := s.TLS.attempts(s.Host)
	config.TLSConfig = attempts[0]
	config.Fallbacks = nil
	for _, next := range attempts[1:] {
		config.Fallbacks = append(config.Fallbacks, &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: next})
	}
	return config, nil
}

// Connect opens a session. A failure names its remedy, or else is remote.Transient.
func (s *Server) Connect(ctx context.Context, settings map[string]string) (*pgconn.PgConn, error) {
	config, err := s.Config(settings)
	if err != nil {
		return nil, err
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, remote.Redact(s.explainNoConnection(err), s.Password)
	}
	s.Contact.NoteAnswer()
	return conn, nil
}

func (s *Server) explainNoConnection(err error) error {
	server := s.Product + " at " + s.Address()
	cause := Cause(err)
	isTLSFault := errors.As(err, new(*tls.CertificateVerificationError)) || s.TLS.isRequired() && strings.Contains(err.Error(), "server refused TLS")
	switch {
	case HasCode(err, invalidPassword):
		return remote.Permanent(fmt.Errorf("%s refused the user %q; check username and password", server, s.User))
	case HasCode(err, invalidAuthorization):
		return remote.Permanent(fmt.Errorf("%s refused the connection (%w); check username, %s and the server's pg_hba.conf", server, cause, s.TLS.ModeKey))
	case HasCode(err, unknownDatabase):
		return remote.Permanent(fmt.Errorf("%s has no database %q; correct its name, or create it", server, s.Database))
	case HasCode(err, Denied):
		return remote.Permanent(fmt.Errorf("%s refused the user %q (%w); grant it that", server, s.User, cause))
	case isTLSFault:
		return remote.Permanent(fmt.Errorf("cannot secure the connection to %s (%w); check %s and the certificate of the authority", server, cause, s.TLS.ModeKey))
	case !MayPass(err):
		return remote.Permanent(fmt.Errorf("%s refused the connection: %w", server, cause))
	case s.Contact.HasAnswered():
		return remote.Transient(fmt.Errorf("cannot reach %s: %w", server, cause))
	case errors.As(err, new(*pgconn.PgError)):
		return remote.Permanent(fmt.Errorf("%s takes no connection now (%w); run again once it does", server, cause))
	default:
		return remote.Permanent(fmt.Errorf("cannot reach %s (%w); check its host and port, and that it is running", server, cause))
	}
}

// Close ends a session, and does not wait long for a server that is gone.
func Close(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed in any case
}
