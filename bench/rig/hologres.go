package rig

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Hologres stands in for that service: a relay before PostgreSQL that refuses what its manual says it refuses, and what the
// manual does not promise. It shows nothing of the service's locks, speed or planner.
type Hologres struct {
	*Relay

	mutex    sync.Mutex
	refusals []string
	watch    func(statement string) bool
}

// StartHologres gives a database the procedure set_table_property, which notes its calls in public.table_properties.
func StartHologres(server *Postgres, database string) (h *Hologres, err error) {
	err = server.Exec(database, "CREATE TABLE public.table_properties (table_id oid, name text, value text)", "GRANT ALL ON public.table_properties TO PUBLIC",
		"CREATE PROCEDURE public.set_table_property(text, text, text) LANGUAGE sql AS 'INSERT INTO public.table_properties VALUES ($1::regclass, $2, $3)'")
	if err != nil {
		return nil, err
	}
	h = new(Hologres)
	h.Relay, err = startRelay(server.Port, func(client net.Conn) net.Conn { return &hologresSession{Conn: client, service: h} })
	return h, err
}

// TakeRefusals returns why statements were refused since the last call.
func (h *Hologres) TakeRefusals() []string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	refusals := h.refusals
	h.refusals = nil
	return refusals
}

// Watch has a function see each statement before the server does. If that returns false, the connection breaks. nil ends it.
func (h *Hologres) Watch(watch func(statement string) bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.watch = watch
}

func (h *Hologres) passes(statement, refusal string) bool {
	h.mutex.Lock()
	watch := h.watch
	if refusal != "" {
		h.refusals = append(h.refusals, fmt.Sprintf("%s: %.200s", refusal, statement))
	}
	h.mutex.Unlock()
	return watch == nil || watch(statement)
}

// hologresSession is a client's connection, as the relay reads it.
type hologresSession struct {
	net.Conn
	service *Hologres
	started bool
	unread  []byte

	allowsTransactions, allowsDrops bool
	inTransaction                   bool
	// These are of the open transaction.
	hasDDL, hasDML, hasCreated bool
}

func (s *hologresSession) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		if s.unread, err = s.readMessage(); err != nil {
			return 0, err
		}
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// readMessage takes no request for TLS, after which it could read nothing.
func (s *hologresSession) readMessage() ([]byte, error) {
	head := make([]byte, 5)
	if !s.started {
		head = head[:4] // the first message has no type
	}
	if _, err := io.ReadFull(s.Conn, head); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(head[len(head)-4:])-4)
	if _, err := io.ReadFull(s.Conn, body); err != nil {
		return nil, err
	}
	isFirst := !s.started
	s.started = true
	switch {
	case !isFirst && head[0] == 'P':
		var parse pgproto3.Parse
		err := parse.Decode(body)
		if err == nil {
			parse.Query, err = s.translate(parse.Query)
		}
		message, encodeErr := parse.Encode(nil)
		return message, errors.Join(err, encodeErr)
	case !isFirst && head[0] == 'Q':
		statement, err := s.translate(string(bytes.TrimSuffix(body, []byte{0})))
		message, encodeErr := (&pgproto3.Query{String: statement}).Encode(nil)
		return message, errors.Join(err, encodeErr)
	default:
		return append(head, body...), nil
	}
}

// translate returns the statement that PostgreSQL gets in the place of one.
func (s *hologresSession) translate(statement string) (string, error) {
	refusal := s.refusalOf(statement)
	switch {
	case !s.service.passes(statement, refusal):
		return "", io.ErrUnexpectedEOF
	case refusal != "":
		return "DO $$BEGIN RAISE feature_not_supported USING MESSAGE = '" + refusal + "'; END$$", nil
	case strings.HasPrefix(statement, "SET hg_"):
		return strings.Replace(statement, "hg_", "hg.", 1), nil
	default:
		return statement, nil
	}
}

var (
	quotedPart = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	keyClause  = regexp.MustCompile(`, PRIMARY KEY \((.*)\)\)$`)

	neverTaken = []struct {
		pattern *regexp.Regexp
		refusal string
	}{
		{regexp.MustCompile(`^(SAVEPOINT|LOCK|COPY|DECLARE|CREATE (UNIQUE )?INDEX|CREATE (TEMP|UNLOGGED))`), "the statement is not supported"},
		{regexp.MustCompile(`\b(CTID|UNNEST|RETURNING|OVERRIDING|SHA256|ATTGENERATED|FOR UPDATE|ISOLATION LEVEL)\b`), "a part of the statement is not supported"},
		{regexp.MustCompile(`^ALTER TABLE .*(PRIMARY KEY|CONSTRAINT|NOT NULL|DEFAULT| USING )`), "keys and constraints cannot be altered, and a new column is nullable"},
		{regexp.MustCompile(`^ALTER TABLE .* TYPE ([^TV]|TIME|.*\[)`), "a column can only become longer text"},
		{regexp.MustCompile(`^CREATE TABLE [^(]*\([^,]*PRIMARY KEY`), "a key must be a table constraint"},
	}
)

func (s *hologresSession) refusalOf(statement string) string {
	words := strings.ToUpper(quotedPart.ReplaceAllString(statement, "_"))
	for _, rule := range neverTaken {
		if rule.pattern.MatchString(words) {
			return rule.refusal
		}
	}
	verb, _, _ := strings.Cut(words, " ")
	isDDL := slices.Contains([]string{"CREATE", "ALTER", "DROP", "COMMENT", "TRUNCATE", "CALL"}, verb)
	isDML := slices.Contains([]string{"INSERT", "UPDATE", "DELETE"}, verb)
	switch {
	case verb == "BEGIN", verb == "COMMIT", verb == "ROLLBACK":
		s.inTransaction = verb == "BEGIN"
		s.hasDDL, s.hasDML, s.hasCreated = false, false, false
	case words == "SET HG_EXPERIMENTAL_ENABLE_TRANSACTION = ON":
		s.allowsTransactions = true
	case words == "SET HG_EXPERIMENTAL_ENABLE_DROP_COLUMN = ON":
		s.allowsDrops = true
	case isDDL && s.hasDML, isDML && s.hasDDL:
		return "DDL and DML cannot share a transaction"
	case isDML && s.inTransaction && !s.allowsTransactions:
		return "the statement would commit alone"
	case strings.Contains(words, " DROP COLUMN ") && !s.allowsDrops:
		return "dropping a column is not enabled"
	case verb == "CALL" && !s.hasCreated:
		return "a property must be set in the transaction that creates its table"
	case strings.HasPrefix(words, "CREATE TABLE"):
		if refusal := refusalOfKey(statement); refusal != "" {
			return refusal
		}
		s.hasCreated = s.inTransaction
	}
	s.hasDDL = s.inTransaction && (s.hasDDL || isDDL)
	s.hasDML = s.inTransaction && (s.hasDML || isDML)
	return ""
}

func refusalOfKey(creation string) string {
	const mostColumns = 32
	clause := keyClause.FindStringSubmatch(creation)
	if clause == nil {
		return ""
	}
	names := strings.Split(clause[1], ", ")
	if len(names) > mostColumns {
		return "a key has too many columns"
	}
	for _, name := range names {
		if regexp.MustCompile(regexp.QuoteMeta(name) + ` (real|double|numeric|json|\w+\[\])`).MatchString(creation) {
			return "a key cannot have a column of that type"
		}
	}
	return ""
}
