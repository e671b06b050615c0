package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/ingest"
)

// firstEventOffset follows a binlog file's magic number.
const firstEventOffset = 4

// binlogStream is a connection on which the server sends its binlog. Events are pulled, so nothing is read ahead
// and nothing reconnects behind the checkpoint's back, as the library's own syncer would.
type binlogStream struct {
	conn   *connection
	parser *replication.BinlogParser
	// undecoded holds the rows of row events, which are decoded only if their table is followed.
	undecoded map[*replication.RowsEvent][]byte
	// changes is room for the rows of one event.
	changes []byte
}

func (s *Source) dump(ctx context.Context, from position) (*binlogStream, error) {
	if from.Offset > math.MaxUint32 {
		return nil, fmt.Errorf("the position %s lies beyond 4 GiB in its file, where MySQL cannot resume; run jetcdc reset", from)
	}
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	b := &binlogStream{conn: conn, parser: replication.NewBinlogParser(), undecoded: map[*replication.RowsEvent][]byte{}}
	conn.socket.silence = 3 * s.heartbeat
	b.parser.SetFlavor(mysql.MySQLFlavor)
	b.parser.SetVerifyChecksum(true)
	b.parser.SetTimestampStringLocation(time.UTC)
	b.parser.SetRenderJSONAsMySQLText(true)
	b.parser.SetRowsEventDecodeFunc(func(rows *replication.RowsEvent, data []byte) error {
		headerSize, err := rows.DecodeHeader(data)
		b.undecoded[rows] = data[headerSize:]
		return err
	})
	// NONE is for the first event, which comes before the file's own format says whether there are checksums.
	err = conn.exec(fmt.Sprintf(`SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE',
		@source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d`, s.heartbeat.Nanoseconds()))
	if err == nil {
		const packetHeader, noFlags = "\x00\x00\x00\x00", 0
		request := binary.LittleEndian.AppendUint32(append([]byte(packetHeader), mysql.COM_BINLOG_DUMP), uint32(from.Offset))
		request = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(request, noFlags), s.serverID)
		conn.ResetSequence()
		err = classify(conn.WritePacket(append(request, from.File...)))
	}
	if err != nil {
		conn.close()
		return nil, err
	}
	return b, nil
}

func (b *binlogStream) next() (*replication.BinlogEvent, error) {
	packet, err := b.conn.ReadPacket()
	switch {
	case err != nil:
		return nil, classify(err)
	case len(packet) > 0 && packet[0] == mysql.ERR_HEADER:
		return nil, explainDumpError(b.conn.HandleErrorPacket(packet))
	case len(packet) == 0 || packet[0] != mysql.OK_HEADER:
		return nil, fmt.Errorf("%w: the server has stopped sending its binlog", ingest.ErrInterrupted)
	}
	parsed, err := b.parser.Parse(packet[1:])
	if fault := (*replication.EventError)(nil); errors.As(err, &fault) {
		err = errors.New(fault.Err) // the whole error would print the event's rows
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the binlog: %w; run jetcdc reset to copy everything again", err)
	}
	return parsed, nil
}

func explainDumpError(err error) error {
	switch {
	case !isError(err, mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG):
		return classify(err)
	case strings.Contains(err.Error(), "same server_uuid/server_id"):
		return errors.New("another replica reads the binlog with the same server-id; give each its own, or remove server-id to get a random one")
	default:
		return fmt.Errorf("the server cannot send its binlog from here (%w); if the file was purged, raise binlog_expire_logs_seconds, and run jetcdc reset to copy everything again", rootCause(err))
	}
}
