package e2e

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// broker is a test's Kafka cluster, which it writes and reads with kcat.
type broker struct {
	*rig.Kafka
	tr *trial
}

func (tr *trial) kafka(options ...kfake.Opt) *broker {
	tr.Helper()
	cluster, err := rig.StartKafka(options...)
	tr.must(err)
	tr.Cleanup(cluster.Close)
	return &broker{Kafka: cluster, tr: tr}
}

// produce writes records without keys to a topic that exists. A value may span lines, and may not be empty.
func (b *broker) produce(topic string, partition int, values ...string) {
	b.tr.Helper()
	const separator = "\x1e"
	_, err := b.Kcat(strings.Join(values, separator)+separator, "-P", "-t", topic, "-p", strconv.Itoa(partition), "-D", separator, "-X", "enable.idempotence=true")
	b.tr.must(err)
}

// record has "" for a key or value that is null.
type record struct {
	Partition int
	Offset    int64
	Key       string
	Value     string `json:"payload"`
	// Headers are name, value, name, value…
	Headers []string
}

// consume returns the committed records of a topic, by partition and offset.
func (b *broker) consume(topic string) (records []record) {
	b.tr.Helper()
	lines, err := b.Kcat("", "-C", "-t", topic, "-o", "beginning", "-e", "-q", "-J", "-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=10")
	b.tr.must(err)
	for line := range strings.Lines(lines) {
		var next record
		b.tr.must(json.Unmarshal([]byte(line), &next))
		records = append(records, next)
	}
	slices.SortFunc(records, func(x, y record) int { return cmp.Or(x.Partition-y.Partition, cmp.Compare(x.Offset, y.Offset)) })
	return records
}
