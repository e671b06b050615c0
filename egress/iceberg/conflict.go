package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
)

// maxRetries is how often a step is made again on top of another engine's commit, before the sink opens anew.
const maxRetries = 8

var errOvertaken = errors.New("another engine has committed")

// attempt makes a step, and makes it again if it failed because another engine has committed meanwhile.
func (t *lakeTable) attempt(ctx context.Context, step func() error) error {
	return t.retry(ctx, step(), step)
}

// retry is attempt for a step that has been made once.
func (t *lakeTable) retry(ctx context.Context, failure error, step func() error) error {
	for retries := 0; failure != nil; retries++ {
		now, err := t.diagnose(ctx, failure)
		if err != nil {
			return err
		}
		if retries == maxRetries {
			return fmt.Errorf("%w: %w", egress.ErrConflict, failure)
		}
		failure = t.follow(now)
		switch {
		case failure == nil:
			failure = step()
		case errors.Is(failure, egress.ErrConflict) || errors.Is(failure, errRolledBack):
			return failure
		}
	}
	return nil
}

// markConflict is for a step that cannot be made again. It marks a failure that another writer's commit may have caused.
func (t *lakeTable) markConflict(ctx context.Context, failure error) error {
	if failure == nil {
		return nil
	}
	if _, err := t.diagnose(ctx, failure); err != nil {
		return err
	}
	return fmt.Errorf("%w: %w", egress.ErrConflict, failure)
}

// diagnose returns the table's head if it has changed, and else the failure. Any failure may come of a change:
// another engine's expiry shows as a missing file.
func (t *lakeTable) diagnose(ctx context.Context, failure error) (*head, error) {
	if ctx.Err() != nil || slices.ContainsFunc([]error{egress.ErrUnavailable, egress.ErrUnsupported},
		func(known error) bool { return errors.Is(failure, known) }) {
		return nil, failure
	}
	_, now, err := t.reload(ctx)
	if err != nil {
		return nil, errors.Join(failure, err)
	}
	if now.metadataLocation == t.head.metadataLocation && now.sameSnapshot(t.head) {
		return nil, failure
	}
	return now, nil
}

// checkCurrent fails if another engine has committed, before long work whose commit would then lose.
func (t *lakeTable) checkCurrent(ctx context.Context) error {
	_, now, err := t.reload(ctx)
	if err == nil && !now.sameSnapshot(t.head) {
		return errOvertaken
	}
	return err
}

func (t *lakeTable) reload(ctx context.Context) (table.Metadata, *head, error) {
	current, err := t.writer.loadTable(ctx, t.id)
	if err != nil {
		return nil, nil, err
	}
	now, err := newHead(current.Metadata(), current.MetadataLocation())
	return current.Metadata(), now, err
}

// follow moves on to a head that only other engines have led to, such as by a compaction.
func (t *lakeTable) follow(now *head) error {
	was := t.head
	switch {
	case slices.ContainsFunc([]string{commitKey, runKey, batchKey, stepKey}, func(key string) bool { return now.properties[key] != was.properties[key] }):
		return fmt.Errorf("%w: it has a commit of jetcdc's that this writer does not know of", egress.ErrConflict)
	case now.uuid != was.uuid || now.version != was.version || now.schema.ID != was.schema.ID || now.spec.ID() != was.spec.ID():
		return fmt.Errorf("%w: it has another schema, partitioning or format", egress.ErrConflict)
	case now.rolledBack && t.isOurs():
		return errRolledBack
	}
	if !now.sameSnapshot(was) && t.files != nil {
		next := t.view
		next.head = now
		fresh, err := next.readContents()
		if err != nil {
			return err
		}
		t.takeContents(fresh)
		// The snapshot that the failed commits built on is past, so they can no longer land.
		t.remove(t.uncertainFiles...)
		t.uncertainFiles = nil
	}
	t.removeOldMetadata(now)
	t.head = now
	return nil
}

// takeContents keeps what is known of the data files that the table still has.
func (t *lakeTable) takeContents(fresh *contents) {
	for path, file := range t.files.data {
		same := fresh.data[path]
		if same == nil {
			t.forget(file)
			continue
		}
		if !slices.Equal(deleteIDs(file), deleteIDs(same)) {
			file.leastDeleted = max(file.leastDeleted, file.deletedCount())
			file.deleted = nil
		}
		file.listing = same.listing
		file.deletes = same.deletes
		fresh.data[path] = file
	}
	t.files = fresh
	t.ready = false
	t.upkeep.changed = true
}

func deleteIDs(file *dataFile) (ids []string) {
	for _, deletes := range file.deletes {
		ids = append(ids, fmt.Sprint(deletes.fileID))
	}
	slices.Sort(ids)
	return ids
}

// rebase finds the rows of pending deletes again, where another engine has moved them to other files.
func (t *lakeTable) rebase(ctx context.Context) error {
	if err := t.prepareForRows(ctx, t.wanted); err != nil {
		return err
	}
	for _, file := range slices.Clone(t.delta.touched) {
		if !file.gone {
			continue
		}
		labelAt := slices.Index(t.index.columns, t.labelAt)
		err := t.eachLiveRow(ctx, file.path, file.rows, file.deleted, t.index.fields, func(row uint32, key []schema.Value) error {
			if !file.pendingDeletes.Contains(row) {
				return nil
			}
			label := ""
			if labelAt >= 0 {
				label = key[labelAt].Text()
			}
			return t.deleteRows(t.index.hash(key), label, (*dataFile).isCommitted)
		})
		if err != nil {
			return fmt.Errorf("%w: %w", egress.ErrConflict, err)
		}
	}
	t.delta.touched = slices.DeleteFunc(t.delta.touched, func(file *dataFile) bool { return file.gone })
	return nil
}
