package mysql

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
)

// Here is what MariaDB's binlog and replication do otherwise than MySQL's.

// mariaDBGTID makes a source of the domain and the server's id. Within one, the numbers only grow.
func mariaDBGTID(id mysql.MariadbGTID) (g gtid) {
	binary.BigEndian.PutUint32(g.source[:], id.DomainID)
	binary.BigEndian.PutUint32(g.source[4:], id.ServerID)
	g.number = int64(id.SequenceNumber)
	return g
}

func (g gtid) domain() uint32 { return binary.BigEndian.Uint32(g.source[:]) }

func parseMariaDBGTIDs(text string) (gtidSet, error) {
	set := newGTIDSet()
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r <= ' ' }) {
		id, err := mysql.ParseMariadbGTID(item)
		if err != nil {
			return set, err
		}
		if id.SequenceNumber > 0 {
			set.add(mariaDBGTID(*id), true)
		}
	}
	return set, nil
}

// newest returns the last transaction of each server in each domain.
func (s gtidSet) newest() (ids []gtid) {
	for source, tags := range s.MysqlGTIDSet {
		for _, ranges := range tags {
			ids = append(ids, gtid{source: source, number: ranges[len(ranges)-1].Stop - 1})
		}
	}
	return ids
}

func (s gtidSet) lastInDomain(domain uint32) (last gtid) {
	for _, id := range s.newest() {
		if id.domain() == domain && id.number > last.number {
			last = id
		}
	}
	return last
}

// heads returns only each domain's last transaction. A replica that was cloned has not logged the older ones.
func (s gtidSet) heads() gtidSet {
	heads := newGTIDSet()
	for _, id := range s.newest() {
		heads.add(s.lastInDomain(id.domain()), true)
	}
	return heads
}

// addForerunners adds what other servers have logged in each domain before the set's position there.
func (s gtidSet) addForerunners(logged gtidSet) {
	for _, id := range logged.newest() {
		id.number = min(id.number, s.lastInDomain(id.domain()).number)
		if id.number > 0 {
			s.add(id, true)
		}
	}
}

func describeMariaDBGTIDs(wanted, having gtidSet) string {
	var names []string
	for _, id := range wanted.newest() {
		if !having.has(id) {
			names = append(names, fmt.Sprintf("%d-%d-%d", id.domain(), binary.BigEndian.Uint32(id.source[4:]), id.number))
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

func spellXID(format int32, global, branch []byte) string {
	return fmt.Sprintf("X'%x',X'%x',%d", global, branch, format)
}

// beginOnMariaDB reads the event that stands for BEGIN and XA START too.
func (tx *transaction) beginOnMariaDB(at position, body *replication.MariadbGTIDEvent, next *replication.BinlogEvent) {
	const preparesXA, decidesXA = 0x40, 0x80
	const startsAlter, rollsBackAlter = 2, 8 // binlog_alter_two_phase logs the statement once more when it takes effect
	*tx = transaction{start: at, open: true, role: opening, explicit: !body.IsStandalone(), gtid: mariaDBGTID(body.GTID), committed: endOfSecond(next.Header.Timestamp)}
	rest := next.RawData[replication.EventHeaderSize+13:]
	if body.IsGroupCommit() {
		rest = rest[8:]
	}
	if body.Flags&preparesXA != 0 {
		global, branch := int(rest[4]), int(rest[5])
		tx.xid = spellXID(int32(binary.LittleEndian.Uint32(rest)), rest[6:6+global], rest[6+global:6+global+branch])
	}
	// Without these flags, at most the checksum follows a commit id.
	if body.Flags&(preparesXA|decidesXA) == 0 && body.IsStandalone() && (len(rest) > replication.BinlogChecksumLength || len(rest) == 1) {
		tx.void = rest[0]&(startsAlter|rollsBackAlter) != 0
	}
}

// unpackTableMap gives COMPRESSED columns their plain types, which the library knows, and notes which they are. It leaves
// a map that is cut short for the library to refuse.
func (b *binlogStream) unpackTableMap(body []byte) {
	const idSize, flagsSize, longestCount = 6, 2, 3
	plain := map[byte]byte{140: mysql.MYSQL_TYPE_BLOB, 141: mysql.MYSQL_TYPE_VARCHAR}
	countAt := idSize + flagsSize
	for range 2 { // the database's name and the table's, each between its length and a zero
		if countAt < len(body) {
			countAt += 1 + int(body[countAt]) + 1
		}
	}
	// At most 4096 columns are counted in one byte, or in two after the byte 0xfc.
	if countAt+longestCount > len(body) || body[countAt] > 0xfc {
		return
	}
	count, _, countSize := mysql.LengthEncodedInt(body[countAt:])
	kinds := body[countAt+countSize:]
	id := mysql.FixedLengthInt(body[:idSize])
	delete(b.packed, id)
	for i, kind := range kinds[:min(int(count), len(kinds))] {
		if kind >= 140 && plain[kind] != 0 {
			kinds[i] = plain[kind]
			b.packed[id] = append(b.packed[id], i)
		}
	}
}

// unpack reads a COMPRESSED value: a header that is 0 for a plain one, the length, and a deflate stream.
func unpack(value []byte) ([]byte, error) {
	const lengthBytes, headerless = 7, 8
	if len(value) == 0 || value[0] == 0 {
		return value[min(1, len(value)):], nil
	}
	packed := bytes.NewReader(value[min(1+int(value[0]&lengthBytes), len(value)):])
	if value[0]&headerless != 0 {
		return io.ReadAll(flate.NewReader(packed))
	}
	inflated, err := zlib.NewReader(packed)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(inflated)
}

// viewPosition returns the place in the binlog that the session's read view, or else the latest commit, stands for.
func (c *connection) viewPosition() (at position, err error) {
	rows, err := c.query("SHOW STATUS LIKE 'Binlog_snapshot_%'")
	for _, row := range rows {
		if strings.HasSuffix(row[0], "file") {
			at.File = row[1]
		} else if err == nil {
			at.Offset, err = strconv.ParseUint(row[1], 10, 64)
		}
	}
	if err == nil && at.File == "" {
		err = errors.New("the server does not report Binlog_snapshot_file, without which a copy could miss rows; use MariaDB 10.11 or later")
	}
	return at, err
}

// awaitVisibleOnMariaDB returns once every query sees all transactions before a position. That status does not wait
// for an XA COMMIT, so those that have just been read are waited for by name.
func (s *server) awaitVisibleOnMariaDB(ctx context.Context, at position, timeout time.Duration) error {
	for started := time.Now(); ctx.Err() == nil; time.Sleep(min(time.Since(started)/4, 50*time.Millisecond)) {
		visible, err := s.conn.viewPosition()
		if err == nil && len(s.committingXA) > 0 {
			err = s.forgetCommittedXA(time.Since(started) > time.Second)
		}
		if err != nil || !visible.before(at) && len(s.committingXA) == 0 {
			return err
		}
		if time.Since(started) > timeout {
			return tablecopy.ErrNotVisible
		}
	}
	return ctx.Err()
}

// forgetCommittedXA keeps those that the server still lists. After long, such a one is a new use of the same name.
func (s *server) forgetCommittedXA(afterLong bool) error {
	rows, err := s.conn.query("XA RECOVER")
	var undecided []string
	for _, row := range rows {
		format, _ := strconv.ParseInt(row[0], 10, 32)
		global, _ := strconv.Atoi(row[1])
		undecided = append(undecided, spellXID(int32(format), []byte(row[3][:global]), []byte(row[3][global:])))
	}
	s.committingXA = slices.DeleteFunc(s.committingXA, func(xid string) bool { return afterLong || !slices.Contains(undecided, xid) })
	return err
}

// noteCommittedXA remembers the last few, since only they can still be on their way into the engine.
func (s *server) noteCommittedXA(xid string) {
	const most = 256
	if s.conn.mariaDB {
		s.committingXA = append(s.committingXA[max(0, len(s.committingXA)-most):], xid)
	}
}

// isCurrentVersion tells a system-versioned table's live rows, whose row end is the largest value, from its history.
// An insert that leaves it out is of a live row.
func isCurrentVersion(rowEnd cell) bool {
	return rowEnd.absent || rowEnd.number == -1 || string(rowEnd.bytes) == "2038-01-19 03:14:07.999999" || string(rowEnd.bytes) == "2106-02-07 06:28:15.999999"
}
