package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/format"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// discover begins to read the partitions that are not read yet. Only at a pipeline's first start does the startup
// mode apply: a partition that appears later is read from its beginning.
func (r *reader) discover(ctx context.Context, first bool) error {
	topics, err := r.listTopics(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(topics, func(name string, topic kadm.TopicDetail) bool { return len(topic.Partitions) <= len(r.byTopic[name]) })
	if len(topics) == 0 {
		if first {
			slog.Warn("no topic matches topic-pattern yet")
		}
		return nil
	}
	var held bounds
	if held.starts, err = r.admin.ListStartOffsets(ctx, topics.Names()...); err == nil {
		held.ends, err = r.admin.ListCommittedOffsets(ctx, topics.Names()...)
	}
	if err != nil {
		return failed("list the topics' offsets", err)
	}
	locate := from(held.starts)
	if first {
		if locate, err = r.startup.locate(ctx, r.admin, topics, held); err != nil {
			return err
		}
	}
	added := map[string]map[int32]kgo.Offset{}
	for _, topic := range topics.Sorted() {
		added[topic.Topic] = map[int32]kgo.Offset{}
		for len(r.byTopic[topic.Topic]) < len(topic.Partitions) {
			p, err := r.addPartition(ctx, topic, held, locate)
			if err != nil {
				return err
			}
			added[topic.Topic][p.number] = kgo.NewOffset().At(p.fetched).WithEpoch(p.topic.Epochs[p.number])
		}
		slog.Info("reading a topic", "topic", topic.Topic, "partitions", len(topic.Partitions))
	}
	r.client.AddConsumePartitions(added)
	r.merge.sort()
	return nil
}

// listTopics returns the topics to read, once it is sure that they are those of the checkpoint.
func (r *reader) listTopics(ctx context.Context) (kadm.TopicDetails, error) {
	cluster, err := r.admin.Metadata(ctx, r.topics...)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, fmt.Errorf("cannot list the topics: %w; grant this user Read and Describe on them", err)
	}
	if err != nil {
		return nil, failed("list the topics", err)
	}
	at, topics := &r.merge.at, cluster.Topics
	if at.Cluster != "" && cluster.Cluster != "" && cluster.Cluster != at.Cluster {
		return nil, fmt.Errorf("the pipeline's offsets are those of Kafka cluster %s, not %s; correct properties.bootstrap.servers, or %s", at.Cluster, cluster.Cluster, startAnew)
	}
	at.Cluster = cluster.Cluster
	maps.DeleteFunc(topics, func(name string, topic kadm.TopicDetail) bool {
		return !r.reads(name) || topic.IsInternal && r.pattern != nil
	})
	for _, topic := range topics.Sorted() {
		known := r.cursorOf(topic.Topic)
		switch {
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition) && r.pattern == nil && r.byTopic[topic.Topic] == nil:
			all, _ := r.admin.ListTopics(ctx)
			return nil, fmt.Errorf("topic %s does not exist%s; create it, correct the source's topic, or wait for it with topic-pattern", topic.Topic, schema.Suggest(topic.Topic, all.Names()))
		case topic.Err != nil:
			return nil, failed("read topic "+topic.Topic, topic.Err)
		case known != nil && known.ID != [16]byte{} && topic.ID != (kadm.TopicID{}) && known.ID != topic.ID:
			return nil, fmt.Errorf("topic %s has been deleted and created again, so its offsets mean other records; %s", topic.Topic, startAnew)
		}
	}
	for name := range r.byTopic {
		if !topics.Has(name) {
			return nil, fmt.Errorf("%w: topic %s has been deleted, and the others are read on", ingest.ErrInterrupted, name)
		}
	}
	return topics, nil
}

func (r *reader) cursorOf(topic string) *topicCursor {
	if i := slices.IndexFunc(r.merge.at.Topics, func(t *topicCursor) bool { return t.Name == topic }); i >= 0 {
		return r.merge.at.Topics[i]
	}
	return nil
}

// addPartition adds a topic's next partition to the merge, and to the cursor if that lacks it.
func (r *reader) addPartition(ctx context.Context, topic kadm.TopicDetail, held bounds, locate locator) (*partition, error) {
	p := &partition{topic: r.cursorOf(topic.Topic), number: int32(len(r.byTopic[topic.Topic]))}
	if p.topic == nil {
		p.topic = &topicCursor{Name: topic.Topic, AddedAfter: min(r.merge.at.ReadUntil, time.Now().UnixMilli())}
		r.merge.at.Topics = append(r.merge.at.Topics, p.topic)
	}
	p.topic.ID = topic.ID
	start, err := from(held.starts)(topic.Topic, p.number)
	if err == nil {
		p.end, err = from(held.ends)(topic.Topic, p.number)
	}
	if err == nil && int(p.number) == len(p.topic.Offsets) {
		p.fetched, err = locate(topic.Topic, p.number)
		p.topic.Offsets = append(p.topic.Offsets, p.fetched)
		p.topic.Epochs = append(p.topic.Epochs, -1)
	}
	if err != nil {
		return nil, err
	}
	p.fetched = p.next()
	if p.fetched < start {
		if !r.startup.skipsExpired {
			return nil, fmt.Errorf("the broker no longer has offset %d of topic %s, partition %d, which now starts at %d; the records between are lost, so to go on without them set %s: true, and have the producer send the tables again",
				p.fetched, p.topic.Name, p.number, start, skipExpiredKey)
		}
		p.fetched = start
		p.hasExpired = true
		p.topic.Epochs[p.number] = -1
	}
	if p.fetched > p.end {
		if err := r.checkWithinLog(ctx, p); err != nil {
			return nil, err
		}
	}
	r.byTopic[topic.Topic] = append(r.byTopic[topic.Topic], p)
	r.merge.partitions = append(r.merge.partitions, p)
	return p, nil
}

// skipExpired follows discover. The cursor passes a partition's lost records only once their tables are marked.
func (r *reader) skipExpired(rows *format.Reader) error {
	for _, p := range r.merge.partitions {
		if !p.hasExpired {
			continue
		}
		at := event.Origin{Source: p.topic.Name, Partition: p.number, Number: p.next()}
		slog.Warn("the broker has removed records before they were read", "from", at, "until", p.fetched)
		if err := rows.Expired(at); err != nil {
			return err
		}
		p.topic.Offsets[p.number] = p.fetched
		p.hasExpired = false
		if err := rows.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// checkWithinLog lets an offset lie past the committed records only because a transaction is still open.
func (r *reader) checkWithinLog(ctx context.Context, p *partition) error {
	ends, err := r.admin.ListEndOffsets(ctx, p.topic.Name)
	if err != nil {
		return failed("list the offsets of topic "+p.topic.Name, err)
	}
	end, err := from(ends)(p.topic.Name, p.number)
	if err == nil && p.fetched > end {
		return fmt.Errorf("offset %d of topic %s, partition %d lies past its end, which is %d; if the broker has lost records, %s", p.fetched, p.topic.Name, p.number, end, startAnew)
	}
	return err
}
