package mysql

import (
	"context"
	"errors"
	"fmt"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
)

// gapf is the error of a binlog that cannot be read on from the cursor.
func gapf(format string, args ...any) error {
	return &tablecopy.GapError{Err: fmt.Errorf(format, args...)}
}

// purgedf is gapf where the server no longer has the pipeline's position.
func purgedf(format string, args ...any) error {
	return &tablecopy.GapError{Err: fmt.Errorf(format, args...), Expired: true}
}

// explainGap gives a failure at a gap its remedy. If that has been asked for, the next Read skips the gap, since this one
// may be in the middle of a transaction.
func (r *reader) explainGap(failure error) error {
	gap, isGap := errors.AsType[*tablecopy.GapError](failure)
	switch {
	case !isGap:
		return failure
	case r.tracker.MaySkip(gap):
		r.gapToSkip = gap
		return interrupted(fmt.Errorf("the resync will pass over a gap: %w", failure))
	default:
		return r.tracker.StopAtGap(gap, failure)
	}
}

// skipGap goes on from the end of this server's binlog, and forgets all that belongs to the place before the gap.
func (r *reader) skipGap(ctx context.Context, gap *tablecopy.GapError) error {
	end, _, err := r.listAt(ctx, func(schema.ID) bool { return false })
	if err != nil {
		return err
	}
	r.cursor = cursor{place: place{At: end}}
	r.gtids = newGTIDSet()
	r.knowsGTIDs = false
	r.memory = memory{ServerUUID: r.serverUUID, Types: r.types}
	r.remember = true
	if r.conn.mariaDB {
		if r.memory.Charsets, err = r.server.databaseCharsets("TRUE"); err != nil {
			return err
		}
	}
	if err := r.openBinlog(ctx); err != nil {
		return err
	}
	return r.tracker.ResumeAfterGap(gap)
}
