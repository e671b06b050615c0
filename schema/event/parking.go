package event

import "github.com/jetcdc/jetcdc/schema"

// ReleaseStep is the part of a release that a batch marks.
type ReleaseStep string

// A release gives parked tables another try. Capture reads nothing from the source between its first step and its last.
const (
	// Drain has the sink commit at once. When it has, no event is on its way to being kept.
	Drain ReleaseStep = "drain"
	// Unpark ends some parkings. The events that they have kept follow.
	Unpark ReleaseStep = "unpark"
	// Resume follows the last of those events.
	Resume ReleaseStep = "resume"
)

// Release is what a batch without events says of parked tables. All but Step are set only on Unpark.
type Release struct {
	Step     ReleaseStep `msgpack:"step"`
	Parkings []string    `msgpack:"parkings,omitempty"`
	// Sources are the source tables of those parkings. Copied are those of them that a resync is about to copy.
	Sources []schema.ID `msgpack:"sources,omitempty"`
	Copied  []schema.ID `msgpack:"copied,omitempty"`
	// Resync is the number of the last request for those copies.
	Resync int `msgpack:"resync,omitempty"`
	// Anew are the sink tables that this copy is to make again.
	Anew []Anew `msgpack:"anew,omitempty"`
}

// Anew is a sink table that is to be made again.
type Anew struct {
	Table schema.ID `msgpack:"table"`
	// WasCreated is false if its creation is what has failed.
	WasCreated bool `msgpack:"was-created,omitempty"`
}

// Returned are events that the sink has kept for one table, on their way back to it. They have passed the rules and
// schema-evolve before, so no stage changes them.
type Returned struct {
	Runs     []Run     `msgpack:"runs,omitempty"`
	Controls []Control `msgpack:"controls,omitempty"`
}

// Place is where the sink has first met an event that it has kept.
type Place struct {
	Batch    uint64 `msgpack:"batch"`
	Step     int    `msgpack:"step,omitempty"`
	BatchID  string `msgpack:"batch-id,omitempty"`
	Position string `msgpack:"position,omitempty"`
}
