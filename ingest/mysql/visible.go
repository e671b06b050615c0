package mysql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/ingest"
)

const commitPatience = time.Minute

// visiblePosition returns the end of the binlog, once every query sees all transactions before it.
//
// A transaction is in the binlog before it is committed in the engine. For all that time it owns a GTID or, with
// GTIDs off, counts as an ongoing anonymous transaction, and any user may look at both.
func (s *server) visiblePosition(ctx context.Context) (position, error) {
	at, err := s.position()
	if err != nil {
		return at, err
	}
	if s.conn.mariaDB {
		return at, s.awaitVisibleOnMariaDB(ctx, at)
	}
	owned, err := s.ownedGTIDs()
	later := laterTransactions{server: s, counted: at}
	anonymous := true
	for started := time.Now(); err == nil; {
		if anonymous {
			anonymous, err = later.anyAnonymousBefore()
		}
		if len(owned) > 0 && err == nil {
			var still []string
			still, err = s.ownedGTIDs()
			owned = slices.DeleteFunc(owned, func(gtid string) bool { return !slices.Contains(still, gtid) })
		}
		switch {
		case err != nil, !anonymous && len(owned) == 0:
			return at, err
		case time.Since(started) > commitPatience:
			return at, fmt.Errorf("%w: a transaction before %s has been committing for %s", ingest.ErrInterrupted, at, commitPatience)
		}
		time.Sleep(min(time.Since(started)/4, 50*time.Millisecond))
		err = ctx.Err()
	}
	return at, err
}

// ownedGTIDs returns entries of the form uuid:number.
func (s *server) ownedGTIDs() (owned []string, err error) {
	rows, err := s.conn.query("SELECT @@GLOBAL.gtid_owned")
	if err != nil {
		return nil, err
	}
	for set := range strings.SplitSeq(rows[0][0], ",") {
		var prefix string
		for part := range strings.SplitSeq(strings.TrimSpace(set), ":") {
			if number, _, isOwned := strings.Cut(part, "#"); isOwned {
				owned = append(owned, prefix+number)
			} else {
				prefix += part + ":"
			}
		}
	}
	return owned, nil
}

// laterTransactions counts the anonymous transactions after a position. A busy server always has some ongoing.
// But they commit in binlog order, so if n are ongoing and n have been logged since, none is from before.
type laterTransactions struct {
	*server
	counted position
	count   int
}

func (l *laterTransactions) anyAnonymousBefore() (bool, error) {
	rows, err := l.conn.query("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
	if err != nil {
		return true, err
	}
	if len(rows) == 0 {
		return true, errors.New("the server has no status variable Ongoing_anonymous_transaction_count, without which a copy could miss rows; use MySQL 8.0 or later")
	}
	if ongoing, err := strconv.Atoi(rows[0][1]); err != nil || ongoing <= l.count {
		return false, err
	}
	if !l.ordersCommits {
		return true, nil
	}
	return true, l.countMore()
}

func (l *laterTransactions) countMore() error {
	end, err := l.position()
	if err != nil || !l.counted.before(end) {
		return err
	}
	if end.File != l.counted.File {
		// The server starts a file only when all in the last has committed, and counting fewer is safe anyway.
		l.counted = position{File: end.File, Offset: firstEventOffset}
	}
	if end.Offset > math.MaxUint32 {
		return nil // offsets are listed in 32 bits, and a file of that size is about to end
	}
	events, err := l.conn.query(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 2000", mysql.Escape(l.counted.File), l.counted.Offset))
	for _, event := range events {
		if event[2] == "Anonymous_Gtid" {
			l.count++
		}
		next, _ := strconv.ParseUint(event[4], 10, 64)
		l.counted.Offset = max(l.counted.Offset, next)
	}
	return err
}
