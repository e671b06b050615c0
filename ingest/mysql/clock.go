package mysql

import (
	"fmt"
	"strconv"
	"time"
)

const (
	// probeInterval is how often a reader that follows the binlog asks the server for its time.
	probeInterval = 5 * time.Second
	// quietInterval is how often that time is put out while the binlog does not grow.
	quietInterval = time.Minute
)

// sourceClock proves up to which of the server's times the binlog has been read: all that was committed by a time lies
// before the end that the binlog has afterwards. The times in the binlog prove nothing, since a session can set them.
type sourceClock struct {
	complete time.Time
	// next, unless it is zero, holds once the binlog has been read to end.
	next time.Time
	end  position
	// probed and told are by this host's clock.
	probed, told time.Time
}

// pass takes a position that the binlog has been read to.
func (c *sourceClock) pass(at position) {
	if !c.next.IsZero() && !at.before(c.end) {
		c.complete = c.next
		c.next = time.Time{}
	}
}

// completeAt is for the checkpoint at a position.
func (c *sourceClock) completeAt(at position) time.Time {
	c.pass(at)
	c.told = time.Now()
	return c.complete
}

// probeClock returns the end of the binlog.
func (r *reader) probeClock() (position, error) {
	// UNIX_TIMESTAMP would go through the session's zone, in which an hour may come twice.
	rows, err := r.conn.query("SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))")
	if err != nil {
		return position{}, err
	}
	microseconds, err := strconv.ParseInt(rows[0][0], 10, 64)
	if err != nil {
		return position{}, fmt.Errorf("cannot read the server's time: %w", err)
	}
	end, err := r.server.position()
	if err != nil {
		return end, err
	}
	r.clock.next = time.UnixMicro(microseconds)
	r.clock.end = end
	r.clock.probed = time.Now()
	return end, nil
}

// tendClock is called between transactions. It reports whether to commit even if the binlog has not moved.
func (r *reader) tendClock() (isDue bool, err error) {
	c := &r.clock
	if time.Since(c.probed) < probeInterval || r.binlog.at.before(c.end) {
		return false, nil
	}
	c.pass(r.binlog.at)
	_, err = r.probeClock()
	return time.Since(c.told) > quietInterval, err
}
