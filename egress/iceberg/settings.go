package iceberg

import (
	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/schema/option"
)

// tableSettings are the options that shape tables and their upkeep, whatever the catalog.
type tableSettings struct {
	properties iceberg.Properties
}

func (s *tableSettings) options() []option.Option {
	s.properties = iceberg.Properties{}
	return append([]option.Option{
		option.Family("table.properties.", "Properties of the tables that the sink creates.", func(name, text string) error {
			s.properties[name] = text
			return checkProperty(name, text)
		}),
		option.Unsupported("partition.key", "remove it; tables are not partitioned"),
	}, option.Ignored("job.id.prefix", "sink.compaction.enabled", "sink.compaction.commit.interval", "sink.compaction.parallelism")...)
}
