package kafka

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/egress/sinktest"
	"github.com/jetcdc/jetcdc/schema"
)

func TestConformance(t *testing.T) {
	sinktest.Suite{Connector: Connector, New: func(t *testing.T) sinktest.Subject {
		s := newStage(t)
		sink := sure(configure("properties.bootstrap.servers: "+s.Address(), "topic: all"))
		return sinktest.Subject{Sink: sink, TakeOver: sink.takeOver, Read: func(table *schema.Table, _ string) (contents sinktest.Contents) {
			for line := range strings.Lines(s.kcat("-t", "all", "-f", "%s\n", "-X", "isolation.level=read_committed")) {
				if line == "\n" {
					continue // a tombstone
				}
				var record struct{ Before, After map[string]any }
				s.must(json.Unmarshal([]byte(line), &record))
				contents.Replay(table, cellsOf(record.Before), cellsOf(record.After))
			}
			return contents
		}}
	}}.Run(t)
}

func cellsOf(image map[string]any) sinktest.Cells {
	if image == nil {
		return nil
	}
	cells := sinktest.Cells{}
	for name, value := range image {
		if value != nil {
			cells[name] = fmt.Sprint(value)
		}
	}
	return cells
}
