// Package resync files an operator's request to copy tables again, unless the copy would leave wrong rows.
package resync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/deploy/broker"
	"github.com/jetcdc/jetcdc/deploy/pipeline"
	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Options say what a resync does beside copying.
type Options struct {
	// Prune removes the rows that the sink tables keep. Rekey gives merged ones the source column.
	Prune, Rekey bool
}

// Request asks capture to copy source tables again, now or at its next run. It returns those that match: copied are
// captured, and emptied no longer are.
func Request(ctx context.Context, p *pipeline.Spec, server *broker.Broker, tables *schema.Selector, options Options) (copied, emptied []schema.ID, err error) {
	source, err := p.SourceConnector()
	if err != nil {
		return nil, nil, err
	}
	if !source.CanCopy {
		return nil, nil, fmt.Errorf("a %s source cannot copy a table again: its messages are all that it has; have their producer send the table again", source.Type)
	}
	if options.Rekey {
		if err := p.LoadRules(); err != nil {
			return nil, nil, err
		}
	}
	err = server.WithRun(ctx, p.Name, func(run *stream.Run) error {
		status, err := run.CaptureStatus(ctx)
		if err != nil {
			return err
		}
		report := &status.Report
		if len(report.Tables)+len(report.Gone) == 0 {
			return errors.New("the source has reported no table yet; let the pipeline run first")
		}
		if copied, err = chooseCopied(p, report, tables, options); err != nil {
			return err
		}
		if options.Prune {
			emptied = chooseEmptied(report, tables)
		}
		if len(copied)+len(emptied) == 0 {
			return explainNoMatch(report, tables)
		}
		request := ingest.Resync{Selector: tables.String(), Prune: options.Prune, Rekey: options.Rekey, SkipsGap: report.HasGap, Gone: emptied}
		return run.RequestResync(ctx, request, report.Resynced)
	})
	return copied, emptied, err
}

func chooseCopied(p *pipeline.Spec, report *ingest.Report, tables *schema.Selector, options Options) (copied []schema.ID, err error) {
	for _, t := range report.Tables {
		if !tables.Match(t.Table) {
			continue
		}
		refusal := t.NoResync
		if options.Prune {
			refusal = t.NoPrune
		}
		if options.Rekey && t.Phase == ingest.NotFollowed {
			refusal = ""
		} else if options.Rekey && t.HasPeers {
			refusal = whyNoRekey(p, report, t, options.Prune)
		}
		if refusal != "" {
			return nil, fmt.Errorf("table %s cannot be copied again: %s", t.Table, refusal)
		}
		copied = append(copied, t.Table)
	}
	return copied, nil
}

// whyNoRekey is empty if the sink tables that a table shares can get the source column.
func whyNoRekey(p *pipeline.Spec, report *ingest.Report, t ingest.TableReport, prune bool) string {
	var sources []schema.ID
	for _, other := range report.Tables {
		if sharesSink(other.Sinks, t.Sinks) {
			sources = append(sources, other.Table)
		}
	}
	switch {
	case !p.Policy.Labels(sources):
		return "its sink table gets no source column while merge.source-column is '' or a rule gives it primary-keys; leave out --rekey"
	case t.Keyless && t.KeepsRows && !prune:
		return "its sink table has no key and holds kept rows, so a copy would double its rows; add --prune, which removes the kept ones"
	default:
		return p.WhyStaleRowsStay()
	}
}

func sharesSink(a, b []schema.ID) bool {
	return slices.ContainsFunc(a, func(sink schema.ID) bool { return slices.Contains(b, sink) })
}

// chooseEmptied returns the tables that are gone and whose rows a prune removes. A pattern takes only those of a
// sink table that has other sources, since it would else empty an archive that the user may not have thought of.
func chooseEmptied(report *ingest.Report, tables *schema.Selector) (emptied []schema.ID) {
	entries := tables.Entries()
	for _, gone := range report.Gone {
		isMerged := slices.ContainsFunc(report.Tables, func(t ingest.TableReport) bool {
			return t.Phase != ingest.NotFollowed && sharesSink(t.Sinks, gone.Sinks)
		})
		isNamed := slices.ContainsFunc(entries, func(entry *schema.Selector) bool {
			return strings.ReplaceAll(entry.String(), "(?-i)", "") == schema.SelectorOf(gone.Table, nil)
		})
		if tables.Match(gone.Table) && (isMerged || isNamed) {
			emptied = append(emptied, gone.Table)
		}
	}
	return emptied
}

func explainNoMatch(report *ingest.Report, tables *schema.Selector) error {
	var names []string
	for _, t := range report.Tables {
		names = append(names, t.Table.String())
	}
	return fmt.Errorf("the selector %s matches none of the %d source tables that jetcdc status lists%s",
		schema.Quote(tables.String()), len(names), schema.Suggest(tables.String(), names))
}
