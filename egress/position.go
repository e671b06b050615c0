package egress

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// TakeOver makes the tables that earlier runs of the pipeline have written the session's, and returns them.
//
//   - It leaves the tables of the session's Superseded runs.
//   - It first shows accept what it has found, and changes nothing if that fails.
//   - Once it has returned, those runs can commit nothing to the tables, and the positions that it returns are their last.
//   - It changes no row and no position. It may be cut short and called again, also while the session's run writes.
type TakeOver func(ctx context.Context, session Session, accept func([]event.TakenTable) error) (Taken, error)

// Taken is the result of a TakeOver.
type Taken struct {
	Tables []event.TakenTable `msgpack:"tables,omitempty"`
	// FirstRun, if not empty, must be the first of Session.Superseded from now on.
	FirstRun string `msgpack:"first-run,omitempty"`
}

// PositionKeeper is the Writer of a sink that can be taken over. In each commit of a table it stores the Stored of
// the last Mark that came with the table's events, Following each before it.
type PositionKeeper interface {
	// Positions returns what is committed of the session's tables, but for those that a Job has. Some may be nil.
	Positions(ctx context.Context) (map[schema.ID]*event.Position, error)
	// Advance stores the mark's position for a table that has had no event since its last commit, unless that was after
	// the mark. It is called when nothing is uncommitted, and is fenced like a commit.
	Advance(ctx context.Context, table schema.ID, mark Mark) error
}

// Describe fills in what a table's state tells a take-over.
func (s TableState) Describe(table *event.TakenTable) {
	table.Labelled = s.SourceColumn != ""
	table.Attempting = s.Attempting
	table.Pruning = s.PruneNext
	table.Replacing = s.PruneNext
	for _, running := range s.Copies {
		if running.Source == "" {
			table.Replacing = true
			table.Pruning = running.Prune
		}
	}
	for _, kept := range s.Kept {
		table.Keepers = append(table.Keepers, kept.Source)
		table.Mingled = table.Mingled || !kept.Exact
	}
	if s.KeepsAnywhere() {
		table.Keepers = append(table.Keepers, "")
		table.Mingled = true
	}
}

// AfterTakeOver returns the state of a table that another run goes on with. That run does not know all of its sources.
func (s TableState) AfterTakeOver(hasRows bool) TableState {
	s.TakenOver = true
	s.HasEarlierRows = s.HasEarlierRows || hasRows
	return s
}

const positionVersion = 1

type storedPosition struct {
	Version int `json:"version"`
	*event.Position
}

// EncodePosition returns the JSON form of a position.
func EncodePosition(position *event.Position) string {
	text, _ := json.Marshal(storedPosition{positionVersion, position}) // plain fields always encode
	return string(text)
}

// DecodePosition is the inverse of EncodePosition. The empty text gives nil.
func DecodePosition(text string) (*event.Position, error) {
	if text == "" {
		return nil, nil
	}
	stored := storedPosition{Position: new(event.Position)}
	err := json.Unmarshal([]byte(text), &stored)
	switch {
	case stored.Version > positionVersion:
		return nil, fmt.Errorf("its position has format version %d: %w", stored.Version, event.ErrNewerFormat)
	case err != nil || stored.Version == 0:
		// The next commit replaces it, and until then a take-over copies the table.
		return &event.Position{Inexact: true}, nil //nolint:nilerr // a copy mends it
	default:
		return stored.Position, nil
	}
}
