package iceberg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema/event"
)

// sweptTagLife is how long the snapshot before a copy can be gone back to.
const sweptTagLife = 7 * 24 * time.Hour

var errWouldDouble = errors.New("the table has no key and holds rows that its source has lost, so another copy would double the rest")

// followCopy takes the control events that are no schema changes. One that changes nothing needs no commit.
func (t *lakeTable) followCopy(ctx context.Context, mark egress.Mark, control egress.Control) error {
	lastSequence := strconv.FormatInt(t.head.lastSequence, 10)
	keepsHistory := t.head.has(historyKey)
	switch control.Kind {
	case event.KeepHistory:
		if keepsHistory {
			return nil
		}
		return t.commit(ctx, commit{mark: mark, set: iceberg.Properties{historyKey: "true"}})
	case event.CopyBegin:
		return t.beginCopy(ctx, mark, control, keepsHistory)
	case event.CopyAttempt:
		return t.commit(ctx, commit{mark: mark, set: iceberg.Properties{attemptKey: lastSequence}})
	case event.CopyAbort:
		_, own, err := t.splitAt(attemptKey, nothingIsNewer)
		if err != nil {
			return err
		}
		return t.commit(ctx, commit{mark: mark, removed: own, unset: []string{attemptKey}})
	case event.CopyEnd:
		return t.endCopy(ctx, mark, control, keepsHistory && !t.head.has(pruneKey))
	default:
		return fmt.Errorf("unknown event: %w", event.ErrNewerFormat)
	}
}

// beginCopy tags what the table holds, since the copy replaces every row, and notes which files a sweep may take.
func (t *lakeTable) beginCopy(ctx context.Context, mark egress.Mark, control egress.Control, keepsHistory bool) error {
	files, err := t.contents()
	if err != nil || !control.Sweep {
		return err
	}
	begin := commit{mark: mark, set: iceberg.Properties{sweepKey: strconv.FormatInt(t.head.lastSequence, 10)}, unset: []string{inheritedKey}}
	switch {
	case control.Prune || t.head.has(pruneKey):
		if begin.set[pruneKey] = "true"; !control.After.KeepsHistory {
			begin.unset = append(begin.unset, historyKey)
		}
	case len(files.data) == 0:
		return nil
	case !keepsHistory:
	case len(control.After.PrimaryKey) == 0 && !control.After.IsLog():
		return fmt.Errorf("%w; %w", errWouldDouble, egress.ErrNeedsPrune)
	case control.MustSweep:
		return fmt.Errorf("deletes were passed over or the key was edited, and the table keeps history, so this copy would leave stale rows; %w", egress.ErrNeedsPrune)
	default:
		t.warnOfHistory()
		begin = commit{mark: mark}
	}
	if before := t.head.snapshot; len(files.data) > 0 {
		// A tag's age is its snapshot's.
		life := time.Since(time.UnixMilli(before.TimestampMs)) + sweptTagLife
		tag := fmt.Sprintf("jetcdc-before-sweep-%d", before.SequenceNumber)
		begin.extra = []table.Update{table.NewSetSnapshotRefUpdate(tag, before.SnapshotID, table.TagRef, life.Milliseconds(), -1, -1)}
	}
	return t.commit(ctx, begin)
}

// Sequence numbers before and after those of all files.
const (
	nothingIsOlder = math.MinInt64
	nothingIsNewer = math.MaxInt64
)

// splitAt divides the table's files at the sequence number that a property holds, or else at the given one.
func (t *lakeTable) splitAt(key string, sequence int64) (older, newer []*dataFile, err error) {
	if t.head.has(key) {
		if sequence, err = strconv.ParseInt(t.head.properties[key], 10, 64); err != nil {
			return nil, nil, fmt.Errorf("its property %s is damaged; run jetcdc reset", key)
		}
	}
	all, err := t.contents()
	if err != nil {
		return nil, nil, err
	}
	for _, file := range all.sorted() {
		switch {
		case file.sequence <= sequence:
			older = append(older, file)
		case t.head.has(key) && t.isForeign(file.path):
			return nil, nil, errors.New("another engine has written data files during the copy, so old rows cannot be told from new ones; pause that engine's compaction, and run jetcdc reset")
		default:
			newer = append(newer, file)
		}
	}
	return older, newer, nil
}

// awaitsSweep reports whether a file is from before a copy that is under way.
func (t *lakeTable) awaitsSweep(file *dataFile) bool {
	return file.isCommitted() && t.head.has(sweepKey) && file.sequence <= int64(t.head.properties.GetInt(sweepKey, 0))
}

// endCopy drops the files from before the copy: what is still live in them, the source no longer has. In a merge,
// only the end of the last source's copy sweeps.
func (t *lakeTable) endCopy(ctx context.Context, mark egress.Mark, control egress.Control, keepsHistory bool) error {
	properties := t.head.properties
	end := commit{mark: mark, unset: []string{attemptKey}}
	if !control.Sweep || properties[sweepKey] == "" {
		if properties[attemptKey] == "" {
			return nil
		}
		return t.commit(ctx, end)
	}
	end.unset = append(end.unset, sweepKey, pruneKey)
	stale, _, err := t.splitAt(sweepKey, nothingIsOlder)
	switch {
	case err != nil:
		return err
	case len(stale) == 0:
	case keepsHistory && len(control.After.PrimaryKey) == 0:
		return fmt.Errorf("%w; drop it and run jetcdc reset", errWouldDouble)
	case keepsHistory:
		t.warnOfHistory()
	default:
		end.removed = stale
	}
	if !keepsHistory {
		end.schema = t.keyedSchema(control.After, true)
	}
	return t.commit(ctx, end)
}

func (t *lakeTable) warnOfHistory() {
	slog.Warn("the table keeps history, so this copy leaves rows that the source no longer has; jetcdc resync --prune removes them", "table", t.id)
}
