package postgres

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/internal/retry"
)

// origin is the database whose WAL is read. A standby has its primary's ID, and gets a timeline of its own when it is promoted.
type origin struct {
	ID       string
	Timeline uint32
	// End is how far the WAL has been flushed.
	End lsn
}

// identify takes a session of connectToWAL.
func (c *session) identify() (*origin, error) {
	system, err := c.query("IDENTIFY_SYSTEM")
	if err != nil {
		return nil, err
	}
	database, err := c.query("SELECT oid FROM pg_database WHERE datname = current_database()")
	if err != nil {
		return nil, err
	}
	timeline, err := strconv.ParseUint(system[0][1], 10, 32)
	if err != nil {
		return nil, err
	}
	end, err := parseLSN(system[0][2])
	return &origin{ID: system[0][0] + "/" + database[0][0], Timeline: uint32(timeline), End: end}, err
}

// sharedUntil returns how far the server's WAL is that of a timeline, or 0 if it does not descend from that.
func (c *session) sharedUntil(o *origin, timeline uint32) (lsn, error) {
	if timeline == o.Timeline {
		return o.End, nil
	}
	if timeline > o.Timeline {
		return 0, nil
	}
	history, err := c.query(fmt.Sprint("TIMELINE_HISTORY ", o.Timeline))
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(history[0][1]) {
		if parts := strings.Fields(line); len(parts) > 1 && parts[0] == fmt.Sprint(timeline) {
			return parseLSN(parts[1])
		}
	}
	return 0, nil
}

// slotState is a row of pg_replication_slots.
type slotState struct {
	Plugin, Database string
	// Confirmed is 0 while the slot is being made. The server starts there if it is asked for anything earlier, and does not say so.
	Confirmed, Restart lsn
	IsLost, FailsOver  bool
	// Holder is the process that reads it, if any. IsOwnHolder says that this is one of jetcdc's, under the same role.
	Holder      int
	IsOwnHolder bool
	// Retained counts the bytes of WAL that the server keeps for it.
	Retained int64
}

// findSlot returns nil if there is none of that name.
func (c *session) findSlot(name string) (*slotState, error) {
	return selectOne[slotState](c, `SELECT plugin, database, confirmed_flush_lsn AS confirmed, restart_lsn AS restart, active_pid AS holder,
			wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS islost, to_jsonb(s) -> 'failover' AS failsover,
			EXISTS (SELECT FROM pg_stat_activity WHERE pid = active_pid AND usename = current_user AND application_name = 'jetcdc') AS isownholder,
			CASE WHEN NOT pg_is_in_recovery() THEN (pg_current_wal_lsn() - restart_lsn)::int8 END AS retained
		FROM pg_replication_slots s WHERE slot_name = `+pgclient.Literal(name))
}

// checkFits refuses a slot of that name which was made for something else.
func (s *Source) checkFits(slot *slotState) error {
	switch {
	case slot == nil:
		return nil
	case slot.Database != s.server.Database:
		return fmt.Errorf("the slot %q belongs to another database or to a standby; choose another slot.name", s.slot)
	case slot.Plugin != "pgoutput":
		return fmt.Errorf("the slot %q uses the plugin %s, and not pgoutput; choose another slot.name, and drop that slot if nothing else reads it", s.slot, slot.Plugin)
	default:
		return nil
	}
}

// checkCovers returns a *tablecopy.GapError unless the slot can be read from a position on.
func (s *Source) checkCovers(slot *slotState, from lsn) error {
	var cause string
	switch {
	case slot == nil:
		cause = "it does not exist; it was dropped, or has not followed a failover"
	case slot.IsLost:
		cause = "the server has removed WAL that it needs; raise max_slot_wal_keep_size so that this does not happen again"
	case slot.Confirmed == 0 || slot.Confirmed > from:
		cause = fmt.Sprintf("it is ahead, at %s; something else has read, advanced or remade it, so give each pipeline a slot of its own", slot.Confirmed)
	default:
		return nil
	}
	return &tablecopy.GapError{Err: fmt.Errorf("the slot %q no longer has the changes after %s, since %s", s.slot, from, cause), Expired: true}
}

func (c *session) createSlot(name string) error {
	notice := time.AfterFunc(5*time.Second, func() { slog.Info("the new slot waits for the server's open transactions to end", "slot", name) })
	defer notice.Stop()
	arguments := pgclient.Literal(name) + ", 'pgoutput'"
	if c.version >= syncsSlots {
		arguments += ", failover => true"
	}
	err := c.exec("SET LOCAL lock_timeout = 0; SELECT pg_create_logical_replication_slot(" + arguments + ")")
	if pgclient.HasCode(err, allSlotsTaken) {
		return fmt.Errorf("cannot create the slot %q, since the server has no more; drop one that is not needed, or raise max_replication_slots and restart the server", name)
	}
	return err
}

const allSlotsTaken = "53400"

func (c *session) dropSlot(name string) error {
	return c.exec("SELECT pg_drop_replication_slot(" + pgclient.Literal(name) + ")")
}

// awaitFreeSlot returns the slot once nothing reads it. A process that has just left takes a moment to end. One that is
// paused holds on, and is ended if isOurs says that the slot is this pipeline's.
func (s *Source) awaitFreeSlot(c *session, isOurs func(*slotState) bool) (*slotState, error) {
	const pause, patientTries, tries = 10 * time.Millisecond, 100, 400
	for try := 0; ; try++ {
		slot, err := c.findSlot(s.slot)
		if err == nil {
			err = s.checkFits(slot)
		}
		if err != nil || slot == nil || slot.Holder == 0 {
			return slot, err
		}
		inUse := fmt.Errorf("the slot %q is being read by the server's process %d; stop that reader, or give each pipeline a slot of its own", s.slot, slot.Holder)
		switch mayEnd := slot.IsOwnHolder && isOurs(slot); {
		case try == tries && isOurs(slot):
			return nil, interrupted(inUse)
		case try == tries:
			return nil, inUse
		case try == patientTries && mayEnd:
			slog.Warn("ending the connection of an earlier instance that still holds the slot", "slot", s.slot, "process", slot.Holder)
			err = c.exec(fmt.Sprintf("SELECT pg_terminate_backend(%d)", slot.Holder))
		default:
			err = retry.Sleep(c.ctx, pause)
		}
		if err != nil {
			return nil, err
		}
	}
}
