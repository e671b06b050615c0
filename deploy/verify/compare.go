package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/egress/iceberg"
	"github.com/jetcdc/jetcdc/ingest/mysql"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/evolve"
	"github.com/jetcdc/jetcdc/stages/transform"
)

// comparison is that of one sink table.
type comparison struct {
	job    *Job
	state  *state
	source *mysql.Auditor
	sink   *iceberg.Auditor
	result *Table

	version *iceberg.Version
	// layout is the version's columns, with the pipeline's key.
	layout *schema.Table
	shards []*shard
}

// obstacle is why a table is not compared, where that is no failure.
type obstacle struct {
	verdict Verdict
	cause   string
}

func (o *obstacle) Error() string { return o.cause }

func (c *comparison) run(ctx context.Context, folder string) {
	err := c.prepare(ctx)
	if err == nil {
		c.job.Progress.Info("comparing", "table", c.result.ID)
		err = c.compare(ctx, folder)
	}
	if err == nil {
		return
	}
	*c.result = Table{ID: c.result.ID, Sources: c.result.Sources, Verdict: Failed, Cause: err.Error()}
	var known *obstacle
	switch {
	case errors.As(err, &known):
		c.result.Verdict = known.verdict
	case errors.Is(err, mysql.ErrAltered), errors.Is(err, mysql.ErrBusy), errors.Is(err, iceberg.ErrExpired),
		errors.Is(err, mysql.ErrPurged) && c.state.pace != Stopped:
		c.result.Verdict = Unsettled
	case errors.Is(err, mysql.ErrUntraced):
		c.result.Verdict, c.result.Remedy = Differs, c.remedy(true)
	}
}

// prepare takes the version of the sink table, and works out what each source's rows should be in it.
func (c *comparison) prepare(ctx context.Context) error {
	id, target := c.result.ID, c.state.targets[c.result.ID]
	if c.state.editedSinks[id] {
		return &obstacle{Unsettled, "the pipeline has yet to run with the file's rules for it"}
	}
	for _, source := range c.result.Sources {
		switch {
		case c.state.tracked[source].Copying:
			return &obstacle{Unsettled, fmt.Sprintf("%s is being copied", source)}
		case c.state.awaitedSources[source] || c.state.awaitedSinks[id] || !slices.Contains(target.Sources, source):
			return &obstacle{Unsettled, "the sink has yet to commit a copy, a schema change or the rest of a large transaction"}
		}
	}
	switch {
	case len(c.result.Sources) == 0:
		return &obstacle{Exempt, "it has outlived its sources, which were dropped or renamed, or are no longer selected"}
	case target.Table.IsLog():
		return &obstacle{Exempt, "it is a log, which holds the source's changes and not its rows"}
	}
	var err error
	if c.version, err = c.sink.Current(ctx, id); err != nil {
		// The sink may have dropped the table since the state was read.
		if c.state.pace != Stopped && c.source.HasAltered(ctx, c.result.Sources) {
			return mysql.ErrAltered
		}
		return err
	}
	c.layout = &schema.Table{ID: id, Columns: c.version.Columns, PrimaryKey: target.Table.PrimaryKey}
	for _, source := range c.result.Sources {
		if err := c.addShard(ctx, c.state.tracked[source], target); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) addShard(ctx context.Context, tracked *mysql.Tracked, target evolve.Target) error {
	rule, err := c.job.Rules.Applier(tracked.Schema)
	if err != nil {
		return err
	}
	out := rule.Output
	for _, name := range c.layout.PrimaryKey {
		switch i := out.Index(name); {
		case i < 0 || c.layout.Index(name) < 0:
			return fmt.Errorf("the rules or the table lack the key column %s; verify with the rules that the pipeline has run with", schema.Quote(name))
		case out.Columns[i].Volatile:
			return &obstacle{Exempt, fmt.Sprintf("its key column %s is made by the clock, by chance or of the event, so no row can be found again", schema.Quote(name))}
		}
	}
	s := newShard(tracked, rule, c.layout, len(target.Sources) > 1)
	c.shards = append(c.shards, s)
	for _, column := range out.Columns {
		switch at := c.layout.Index(column.Name); {
		case at < 0 && target.Table.Index(column.Name) >= 0:
			return fmt.Errorf("it lacks the column %s, which another engine has dropped or renamed; undo that, or run jetcdc reset", schema.Quote(column.Name))
		case at < 0:
			c.result.Withheld = appendNew(c.result.Withheld, column.Name)
		case !s.compares(at):
			c.result.Volatile = appendNew(c.result.Volatile, column.Name)
		}
	}
	// Only a column that the source lacks can be one that was renamed.
	if len(c.layout.PrimaryKey) == 0 || !slices.ContainsFunc(c.layout.Columns, func(column schema.Column) bool { return out.Index(column.Name) < 0 }) {
		return nil
	}
	renames, err := c.job.renames(ctx, tracked.Schema.ID)
	s.followRenames(c.layout, renames)
	return err
}

func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// grouping returns the columns that find a row in the sink.
func (c *comparison) grouping() (columns []int) {
	for _, name := range c.layout.PrimaryKey {
		columns = append(columns, c.layout.Index(name))
	}
	for at := 0; at < len(c.layout.Columns) && len(c.layout.PrimaryKey) == 0; at++ {
		if !slices.Contains(c.result.Volatile, c.layout.Columns[at].Name) && slices.ContainsFunc(c.shards, func(s *shard) bool { return s.compares(at) }) {
			columns = append(columns, at)
		}
	}
	return columns
}

func (c *comparison) compare(ctx context.Context, folder string) error {
	position := c.state.position
	if mark := c.version.Mark; mark.Batch > c.state.committed {
		position = mark.Position
	}
	sorted := &spill{folder: folder, limit: sortMemory}
	defer sorted.close()
	records := newRecorder(c.layout, c.grouping(), sorted)
	// The sink comes first, since its files may expire.
	if err := c.version.EachRow(ctx, func(row []schema.Value) error { return records.add(header{}, row) }); err != nil {
		return err
	}
	for i, s := range c.shards {
		if err := c.readShard(ctx, s, i+1, position, records); err != nil {
			return fmt.Errorf("source table %s: %w", s.Schema.ID, err)
		}
	}
	c.result.KeepsUnmarked = c.keepsUnmarked()
	j := &judge{comparison: c, grouping: records.grouping}
	err := sorted.each(func(next []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return j.take(next)
	})
	if err == nil {
		err = j.endGroup()
	}
	c.conclude(j.stale)
	return err
}

func (c *comparison) readShard(ctx context.Context, s *shard, side int, position string, records *recorder) error {
	room := make([]schema.Value, len(c.layout.Columns))
	add := func(image []schema.Value, h header) error {
		if image == nil {
			return nil
		}
		var row []schema.Value
		if row, h.presence = s.rule.Forecast(image); h.presence == transform.Absent {
			return nil
		}
		if row != nil {
			fitted, misfit := s.fitter.Fit(row, room)
			if row = fitted; misfit != nil && !c.job.Policy.Tolerant() {
				row, h.presence = nil, transform.Dirty
			}
		}
		h.identity = records.hash(s.Schema, s.identifying, image).Lo
		return records.add(h, row)
	}
	return c.source.Read(ctx, s.Tracked, position, s.rule.Output.PrimaryKey, func(change *event.Change, origin mysql.Origin) error {
		if origin != mysql.Scanned {
			c.result.Behind++
		}
		if err := add(change.Before, header{side: side, origin: origin, before: true}); err != nil {
			return err
		}
		return add(change.After, header{side: side, origin: origin})
	})
}

// keepsUnmarked reports whether the sink may hold, on purpose, rows that no source has and that no mark tells.
func (c *comparison) keepsUnmarked() bool {
	target := c.state.targets[c.result.ID]
	sourceGone := slices.ContainsFunc(target.Sources, func(id schema.ID) bool {
		return !slices.Contains(c.result.Sources, id) && !slices.Contains(target.Pruned, id)
	})
	return sourceGone || c.version.KeepsHistory && (c.version.Adopted ||
		slices.ContainsFunc(c.shards, func(s *shard) bool { return s.Unswept || !s.marksDeleted }))
}

func (c *comparison) conclude(stale bool) {
	t := c.result
	switch mendable := t.Changed+t.Missing+t.Extra > 0; {
	case mendable:
		t.Verdict, t.Remedy = Differs, c.remedy(stale)
	case t.Colliding > 0:
		t.Verdict = Differs
	case t.Doubtful > 0:
		t.Verdict = Unsettled
	}
	if t.Dirty > 0 && !c.job.Policy.Tolerance.Ignore {
		// The pipeline would have stopped at such a row, had it met it.
		t.Verdict, t.Cause = Differs, "the rules or the sink's types fail on some rows of the source; mend those rows first"
		t.Remedy = c.remedy(stale)
	}
}

// remedy says what mends the table. mustSweep is for rows that have to leave it.
func (c *comparison) remedy(mustSweep bool) Remedy {
	keyless, sources := len(c.layout.PrimaryKey) == 0, c.state.targets[c.result.ID].Sources
	keepsHistory := c.version.KeepsHistory || len(sources) > len(c.shards)
	switch {
	case keyless && len(sources) > 1:
		return Reset
	case keepsHistory && (keyless || mustSweep), keyless && c.shards[0].Unswept:
		return Prune
	default:
		return Resync
	}
}
