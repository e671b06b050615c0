package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/jetcdc/jetcdc/internal/option"
)

const (
	groupOffsets    = "group-offsets"
	earliestOffset  = "earliest-offset"
	latestOffset    = "latest-offset"
	timestampMode   = "timestamp"
	specificOffsets = "specific-offsets"

	modeKey        = "scan.startup.mode"
	timestampKey   = "scan.startup.timestamp-millis"
	specificKey    = "scan.startup.specific-offsets"
	skipExpiredKey = "scan.skip-expired-offsets"
)

// startup says where a pipeline without a checkpoint begins.
type startup struct {
	mode, group, reset string
	timestamp          int
	specific           map[int32]int64
	checksGroup        bool
	skipsExpired       bool
}

var specificOffset = regexp.MustCompile(`^\s*partition\s*:\s*(\d{1,9})\s*,\s*offset\s*:\s*(\d{1,18})\s*$`)

func (s *startup) options() []option.Option {
	s.timestamp = -1
	return []option.Option{
		option.Choice(&s.mode, modeKey, groupOffsets, []string{groupOffsets, earliestOffset, latestOffset, timestampMode, specificOffsets},
			"Where the first run begins: `group-offsets`, `earliest-offset`, `latest-offset`, `timestamp` or `specific-offsets`."),
		option.Int(&s.timestamp, timestampKey, "", 0, math.MaxInt, "For `timestamp`, in milliseconds since 1970."),
		option.Func(specificKey, "", "For `specific-offsets`, as `partition:0,offset:42;partition:1,offset:7`.", s.setSpecific),
		option.Func("properties.group.id", "", "The group whose offsets are started from, and to which the sink's progress is committed.", func(text string) error {
			s.group = strings.TrimSpace(text)
			return nil
		}),
		option.Choice(&s.reset, "properties.auto.offset.reset", "none", []string{"earliest", "latest", "none"},
			"Where a partition begins for which the group has no offset: `earliest`, `latest`, or `none`, which stops."),
		option.Bool(&s.skipsExpired, skipExpiredKey, "false",
			"Goes on from a partition's oldest record if the broker has removed unread ones, and marks the topic's tables as having lost a change."),
		option.Bool(&s.checksGroup, "scan.check.duplicated.group.id", "false", "Refuses to start while the group has members."),
	}
}

func (s *startup) setSpecific(text string) error {
	s.specific = map[int32]int64{}
	for item := range strings.SplitSeq(strings.Trim(text, "; \n"), ";") {
		match := specificOffset.FindStringSubmatch(item)
		if match == nil {
			return fmt.Errorf("%q is not of the form partition:0,offset:42", item)
		}
		partition, _ := strconv.ParseInt(match[1], 10, 32)
		if _, twice := s.specific[int32(partition)]; twice {
			return fmt.Errorf("partition %d is given twice", partition)
		}
		s.specific[int32(partition)], _ = strconv.ParseInt(match[2], 10, 64)
	}
	return nil
}

func (s *startup) validate(namedTopics int) error {
	switch {
	case s.mode == timestampMode && s.timestamp < 0:
		return &option.Error{Key: timestampKey, Err: errors.New("the mode timestamp needs this key; add it")}
	case s.mode == specificOffsets && s.specific == nil:
		return &option.Error{Key: specificKey, Err: errors.New("the mode specific-offsets needs this key; add it")}
	case s.mode == specificOffsets && namedTopics != 1:
		return &option.Error{Key: specificKey, Err: errors.New("these offsets name no topic, so the source must have just one; choose another " + modeKey)}
	case s.mode == groupOffsets && s.group == "" && s.reset == "none":
		return &option.Error{Key: modeKey, Err: errors.New("the mode group-offsets, which is the default, needs properties.group.id; add that, or choose a mode such as earliest-offset")}
	default:
		return nil
	}
}

// bounds are the offsets between which partitions hold committed records.
type bounds struct{ starts, ends kadm.ListedOffsets }

// locator returns the first offset of a partition.
type locator func(topic string, partition int32) (int64, error)

func from(offsets kadm.ListedOffsets) locator {
	return func(topic string, partition int32) (int64, error) {
		listed, found := offsets.Lookup(topic, partition)
		if !found {
			listed.Err = kerr.LeaderNotAvailable // the partition is newer than the list
		}
		return listed.Offset, failed(fmt.Sprintf("list the offsets of topic %s, partition %d", topic, partition), listed.Err)
	}
}

// locate prepares the first run's locator.
func (s *startup) locate(ctx context.Context, admin *kadm.Client, topics kadm.TopicDetails, held bounds) (locator, error) {
	switch s.mode {
	case earliestOffset:
		return from(held.starts), nil
	case latestOffset:
		return from(held.ends), nil
	case timestampMode:
		// The broker answers with the end of the log, which may lie past a transaction that is still open.
		listed, err := admin.ListOffsetsAfterMilli(ctx, int64(s.timestamp), topics.Names()...)
		return from(listed), failed("find the offsets of "+timestampKey, err)
	}
	committed, err := s.committed(ctx, admin)
	if err != nil {
		return nil, err
	}
	for partition := range s.specific {
		if name := topics.Names()[0]; s.mode == specificOffsets && int(partition) >= len(topics[name].Partitions) {
			return nil, fmt.Errorf("%s names partition %d, but topic %s has %d, from 0; correct it", specificKey, partition, name, len(topics[name].Partitions))
		}
	}
	return func(topic string, partition int32) (int64, error) {
		given, isGiven := s.specific[partition]
		switch stored, isStored := committed.Lookup(topic, partition); {
		case isGiven && s.mode == specificOffsets:
			return given, nil
		case isStored && stored.At >= 0:
			return stored.At, nil
		case s.reset == "latest":
			return from(held.ends)(topic, partition)
		case s.reset == "earliest" || s.mode == specificOffsets:
			return from(held.starts)(topic, partition)
		default:
			return 0, fmt.Errorf("group %s has no offset for topic %s, partition %d; set properties.auto.offset.reset to earliest or latest, or choose another %s",
				s.group, topic, partition, modeKey)
		}
	}, nil
}

func (s *startup) committed(ctx context.Context, admin *kadm.Client) (kadm.OffsetResponses, error) {
	if s.group == "" {
		return nil, nil
	}
	committed, err := admin.FetchOffsets(ctx, s.group)
	if err == nil {
		err = committed.Error()
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	return committed, failed("read the offsets of group "+s.group, err)
}

func (s *startup) checkGroup(ctx context.Context, admin *kadm.Client) error {
	if !s.checksGroup || s.group == "" {
		return nil
	}
	members, err := s.members(ctx, admin)
	if members > 0 {
		return fmt.Errorf("group %s is in use by another consumer, which scan.check.duplicated.group.id forbids; choose another properties.group.id", s.group)
	}
	return err
}

func (s *startup) members(ctx context.Context, admin *kadm.Client) (int, error) {
	groups, err := admin.DescribeGroups(ctx, s.group)
	if err == nil {
		err = groups.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, failed("describe group "+s.group, err)
	}
	if members := len(groups[s.group].Members); members > 0 {
		return members, nil
	}
	// A group of Kafka 4's protocol answers only to a request of its own, which older brokers refuse.
	newer, _ := admin.DescribeConsumerGroups(ctx, s.group)
	return len(newer[s.group].Members), nil
}
