package stream

import (
	"context"
	"errors"
)

// Runs returns the id of the pipeline's run, which after a reset has not begun, and those of the runs before it.
func (s *Store) Runs(ctx context.Context) (id string, superseded []string, err error) {
	if s.state == nil {
		return "", nil, nil
	}
	record, _, err := runKey.load(ctx, s)
	return record.ID, record.Superseded, err
}

// CheckIdentity returns why Start would refuse to resume the current run, and changes nothing.
func (s *Store) CheckIdentity(ctx context.Context, current *Run, identity Identity) error {
	record, _, err := runKey.load(ctx, s)
	if err != nil {
		return err
	}
	delivered, err := current.Last(ctx, Evolved)
	if conflict := record.Identity.adopt(identity); conflict != "" && delivered > 0 {
		return errors.New(conflict)
	}
	return err
}
