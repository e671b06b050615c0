package evolve

import (
	"context"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Target is a sink table as it is if the sink takes every change, with all the tables that were ever routed to it.
type Target struct {
	Table   *schema.Table
	Sources []schema.ID
}

// Targets reads the sink tables from the stage's checkpoint.
func Targets(ctx context.Context, run *stream.Run) (map[schema.ID]Target, error) {
	writer, err := run.Writer(ctx, stream.Evolved)
	if err != nil {
		return nil, err
	}
	s := &stage{schemas: run.Registry, writer: writer, targets: targets{byID: map[schema.ID]*target{}}}
	err = s.recall(ctx)
	all := map[schema.ID]Target{}
	for id, t := range s.targets.byID {
		all[id] = Target{Table: t.table, Sources: t.sources}
	}
	return all, err
}
