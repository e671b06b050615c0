package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/internal/safename"
	"github.com/jetcdc/jetcdc/schema/event"
)

const (
	defaultIDPrefix = "jetcdc"
	laneInfix       = "-lane-"

	longestTopicPart    = 200
	positionTopicSuffix = "-position"
)

// identity is the transactional id of a pipeline's first lane, and the topic with the positions of all its lanes.
type identity struct{ id, topic string }

func (s *Sink) identityWith(id string) identity {
	return identity{id: id, topic: cmp.Or(s.positionTopic, positionTopicOf(id))}
}

func (i identity) ofLane(lane int) string {
	if lane == 0 {
		return i.id
	}
	return fmt.Sprint(i.id, laneInfix, lane)
}

// hasPositionUnder reports whether a key is that of the position of any lane.
func (i identity) hasPositionUnder(key string) bool {
	lane, isLater := strings.CutPrefix(key, i.id+laneInfix)
	return key == i.id || isLater && lane != "" && strings.Trim(lane, "0123456789") == ""
}

var unsafeInTopic = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// positionTopicOf keeps different ids apart, so that no pipeline waits behind another's open transaction.
func positionTopicOf(id string) string {
	return "_" + safename.Of(id, unsafeInTopic, "-", longestTopicPart) + positionTopicSuffix
}

func (s *Sink) idByName(session egress.Session) string {
	return cmp.Or(s.idPrefix, defaultIDPrefix) + "-" + session.Pipeline
}

// chooseIdentity adds the random id of the pipeline's first run to its name, which another pipeline on the same brokers
// may have too. A reset keeps that id. The name alone is for a user who chooses the prefix, and for a pipeline that has
// a position under it.
func (s *Sink) chooseIdentity(ctx context.Context, session egress.Session) (identity, error) {
	byName := s.identityWith(s.idByName(session))
	if s.idPrefix != "" {
		return byName, nil
	}
	runs := append(slices.Clone(session.Superseded), session.Run)
	unique := s.identityWith(byName.id + "-" + runs[0])
	inUse, err := s.isInUse(ctx, byName, unique, runs)
	if inUse {
		return byName, nil
	}
	return unique, err
}

// isInUse reports whether one of the runs has written a position under the id byName. It takes no transactional id,
// since that would fence whichever pipeline has it.
func (s *Sink) isInUse(ctx context.Context, byName, unique identity, runs []string) (inUse bool, err error) {
	client, err := s.client.Connect(ctx)
	if err != nil {
		return false, err
	}
	defer client.Close()

	var spans []span
	err = (&topics{client: client}).find(ctx, byName.topic, false)
	if err == nil {
		spans, err = spansOf(ctx, client, byName.topic)
	}
	first := slices.IndexFunc(spans, func(next span) bool { return next.partition == 0 })
	if first >= 0 {
		err = spans[first].lookBack(func(tail span) (isKnown bool, err error) {
			// A position that is not committed yet shows the id's owner just as well.
			err = tail.read(ctx, &s.client, kgo.ReadUncommitted(), func(record *kgo.Record) error {
				key := string(record.Key)
				isKnown = isKnown || byName.hasPositionUnder(key) || unique.hasPositionUnder(key)
				if !byName.hasPositionUnder(key) {
					return nil
				}
				var stored position
				err := event.Unmarshal(record.Value, positionVersion, &stored)
				inUse = inUse || slices.Contains(runs, stored.Run)
				return err
			})
			return isKnown, err
		})
	}
	// If this was the pipeline's topic after all, the lane notices that its position is missing.
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.TopicAuthorizationFailed) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot read the position in topic %s: %w", byName.topic, err)
	}
	return inUse, nil
}
