package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/capture"
	"github.com/jetcdc/jetcdc/stages/evolve"
	"github.com/jetcdc/jetcdc/stages/lanes"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// CapturePlan returns the rules for one Read of the source.
func (p *Spec) CapturePlan(run *stream.Run, known Merges) *capture.Plan {
	isOutdated := func(ctx context.Context) bool {
		if len(p.File.Routes) == 0 {
			return false
		}
		sinkReports, _ := lanes.TableReports(ctx, run) // it is asked again soon
		return known.isContradicted(sinkReports)
	}
	isLabelled := func(sink schema.ID, sources []schema.ID) bool { return p.IsLabelled(known.Labels, sink, sources) }
	return &capture.Plan{Rules: p.newSourceRules(known, isLabelled), IsOutdated: isOutdated}
}

// InspectionRules take every merge for one without a source column, so that an inspection samples rows that may collide.
func (p *Spec) InspectionRules() ingest.Rules {
	return p.newSourceRules(Merges{}, func(schema.ID, []schema.ID) bool { return false })
}

// RoutedTo returns the sink tables of a source table, and none if its route fails.
func (p *Spec) RoutedTo(source schema.ID) []schema.ID {
	sinks, _ := p.Router.Sinks(source)
	return sinks
}

// sourceRules tell a source how its tables map to the sink. A wrong sink type, rule or route gives any answer: its own
// stage reports it before a row of that table is written.
type sourceRules struct {
	spec   *Spec
	sink   egress.Connector
	known  Merges
	mapper *evolve.Mapper
}

func (p *Spec) newSourceRules(known Merges, isLabelled func(sink schema.ID, sources []schema.ID) bool) *sourceRules {
	sink, _ := p.SinkConnector()
	return &sourceRules{spec: p, sink: sink, known: known, mapper: p.Policy.NewMapper(isLabelled)}
}

// Zone implements ingest.Rules.
func (r *sourceRules) Zone() *time.Location { return r.spec.Rules.Zone() }

// Needs implements ingest.Rules.
func (r *sourceRules) Needs(id schema.ID) ingest.Needs {
	p := r.spec
	needs := p.Rules.Needs(id)
	needs.Sinks = p.RoutedTo(id)
	needs.DeletesByKey = r.sink.DeletesByKey
	needs.KeepsAbsent = r.sink.KeepsAbsent
	if r.sink.KeepsTablesApart && len(needs.Sinks) == 1 {
		needs.Group = needs.Sinks[0].String()
	}
	for _, sink := range needs.Sinks {
		needs.MayCollide = cmp.Or(r.whyMayCollide(id, sink), needs.MayCollide)

		_, isMerged := r.known.Labels[sink]
		wouldGetLabels := !isMerged && len(p.File.Routes) > 0 && p.Policy.Labels([]schema.ID{id})
		if wouldGetLabels && p.Policy.Context.FixedKeys != "" {
			needs.FixedKey = p.Policy.ExplainFixedKey()
		}

		if r.sink.CheckName == nil {
			continue
		}
		if err := r.sink.CheckName(sink); err != nil {
			needs.Refusal = fmt.Errorf("its sink table would be %s, and %w", schema.Excerpt(sink.String()), err)
		}
	}
	return needs
}

// whyMayCollide is empty unless the sink table is a keyed merge that lacks the source column, and would get it if it were new.
func (r *sourceRules) whyMayCollide(source, sink schema.ID) string {
	labelled, isMerged := r.known.Labels[sink]
	if !isMerged || labelled || r.known.sinkReports[sink].Labelled {
		return ""
	}
	stored := r.known.Targets[sink]
	sources := append(slices.Clone(stored.Sources), source)
	if len(stored.Table.PrimaryKey) == 0 || !r.spec.Policy.Labels(sources) {
		return ""
	}
	return fmt.Sprintf("it would join %s, which has no source column, so its rows could replace others; if keys are unique across the shards set merge.source-column: '' in the pipeline block, or else run jetcdc resync FILE %s --rekey",
		sink, schema.ShellWord(schema.SelectorOfAll(sources, nil)))
}

// Mapping implements ingest.Rules.
func (r *sourceRules) Mapping(table *schema.Table, all []schema.ID) ingest.SinkMapping {
	out, inputs := r.spec.Rules.Output(table)
	mapping := r.mapper.Mapping(out, all)
	mapping.Inputs = inputs
	mapping.Covered = r.spec.Rules.Covered(table)
	return mapping
}
