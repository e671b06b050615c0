package evolve

import (
	"context"
	"errors"
	"fmt"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// memoryVersion 1 is the targets alone.
const memoryVersion = 2

// memory is the stage's checkpoint.
type memory struct {
	Targets []storedTarget `msgpack:"targets"`
	Edits   edits          `msgpack:"edits"`
}

type storedTarget struct {
	Schema     event.SchemaRef `msgpack:"schema"`
	Sources    []schema.ID     `msgpack:"sources"`
	Copying    []schema.ID     `msgpack:"copying,omitempty"`
	Pruned     []schema.ID     `msgpack:"pruned,omitempty"`
	Unfinished []schema.ID     `msgpack:"unfinished,omitempty"`
}

func (s *stage) remember(ctx context.Context) error {
	stored := memory{Edits: s.edits}
	for _, t := range s.targets.byID {
		t.fresh = false
		ref, err := s.schemas.Put(ctx, t.table)
		if err != nil {
			return err
		}
		stored.Targets = append(stored.Targets, storedTarget{Schema: ref, Sources: t.sources, Copying: t.copying, Pruned: t.pruned, Unfinished: t.unfinished})
	}
	data, err := event.Marshal(memoryVersion, &stored)
	s.writer.Remember(data)
	return err
}

func (s *stage) recall(ctx context.Context) error {
	data, err := s.writer.Memory(ctx)
	if data == nil {
		return err
	}
	var stored memory
	if err = event.Unmarshal(data, 1, &stored.Targets); errors.Is(err, event.ErrNewerFormat) {
		err = event.Unmarshal(data, memoryVersion, &stored)
	}
	if err != nil {
		return fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	s.edits = stored.Edits
	for _, t := range stored.Targets {
		table, err := s.schemas.Get(ctx, t.Schema)
		if err != nil {
			return err
		}
		s.targets.byID[table.ID] = &target{table: table, sources: t.Sources, copying: t.Copying, pruned: t.Pruned, unfinished: t.Unfinished}
	}
	return nil
}

func resume(ctx context.Context, run *stream.Run, policy *Policy) (*stage, error) {
	writer, err := run.Writer(ctx, stream.Evolved)
	if err != nil {
		return nil, err
	}
	s := &stage{
		policy: policy, schemas: run.Registry, writer: writer, narrower: map[[2]*schema.Table]bool{},
		targets: targets{policy: policy, byID: map[schema.ID]*target{}},
	}
	return s, s.recall(ctx)
}
