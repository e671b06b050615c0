package mysql

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/jetcdc/jetcdc/internal/mysqlddl"
)

// session is what a query event's status variables say of the statement.
type session struct {
	mode                             mysqlddl.Mode
	clientCollation, serverCollation uint64
	// committed says that the statement was DDL with a transaction of its own in the engine.
	committed bool
	// databases are all that it has used, also through views, triggers and functions. MariaDB does not tell, and MySQL
	// does not if they are many or a foreign key may lead to others.
	databases []string
}

// The codes of the status variables that are read, or whose size is not fixed.
const (
	statusSQLMode   = 1
	statusCharsets  = 4
	statusTimeZone  = 5
	statusCatalog   = 6
	statusInvoker   = 11
	statusDatabases = 12
	statusDDLXID    = 17
)

// statusSizes are those of the variables that come before statusDDLXID and have a fixed size.
var statusSizes = map[byte]int{0: 4, statusSQLMode: 8, 3: 4, statusCharsets: 6, 7: 2, 8: 2, 9: 8, 10: 4, 13: 3, 16: 1, statusDDLXID: 8}

// readSession stops at a variable that it does not know, since nothing tells that one's size.
func readSession(status []byte) (s session) {
	for len(status) > 1 {
		code, value := status[0], status[1:]
		size := statusSize(code, value)
		if size == 0 || size > len(value) {
			break
		}
		switch code {
		case statusSQLMode:
			s.mode = mysqlddl.Mode(binary.LittleEndian.Uint64(value))
		case statusCharsets:
			s.clientCollation = uint64(binary.LittleEndian.Uint16(value))
			s.serverCollation = uint64(binary.LittleEndian.Uint16(value[4:]))
		case statusDatabases:
			if size > 1 {
				s.databases = strings.Split(string(value[1:size-1]), "\x00")
			}
		case statusDDLXID:
			s.committed = true
		}
		status = value[size:]
	}
	return s
}

// statusSize returns 0 if it cannot tell.
func statusSize(code byte, value []byte) int {
	const tooManyDatabases = 254
	size := 1 + int(value[0])
	switch code {
	case statusTimeZone, statusCatalog:
		return size
	case statusInvoker: // a user and a host, each after its length
		if size >= len(value) {
			return 0
		}
		return size + 1 + int(value[size])
	case statusDatabases: // their count, and then names that each end in a zero byte
		size = 1
		for range int(value[0]) % tooManyDatabases {
			length := bytes.IndexByte(value[size:], 0)
			if length < 0 {
				return 0
			}
			size += length + 1
		}
		return size
	default:
		return statusSizes[code]
	}
}
