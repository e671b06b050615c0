package sinktest

import (
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
)

func TestConformance(t *testing.T) {
	Suite{Connector: egress.Connector{Type: "memory"}, Histories: 100, New: func(*testing.T) Subject {
		sink := new(Memory)
		return Subject{Sink: sink, TakeOver: sink.TakeOver, Read: func(wanted *schema.Table, _ string) (contents Contents) {
			table := sink.Table(wanted.ID)
			if table == nil {
				return contents
			}
			for _, row := range table.Rows {
				cells := Cells{}
				for i, column := range table.Layout.Columns {
					if !row.Values[i].IsNull() {
						cells[column.Name] = schema.Format(column.Type, row.Values[i])
					}
				}
				contents.Rows = append(contents.Rows, cells)
			}
			contents.State = table.State
			return contents
		}}
	}}.Run(t)
}
