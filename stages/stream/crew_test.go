package stream

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLanesAreSharedEvenlyAndMoveNoMoreThanTheyMust(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 1))
	for range 200 {
		lanes, present := 1+random.IntN(MostLanes), roster{holders: map[string]string{}}
		for step := range 20 {
			var came, left string
			if i := random.IntN(len(present.copies) + 1); len(present.copies) > 1 && i < len(present.copies) && random.IntN(2) == 0 {
				left = present.copies[i].ID
				present.copies = slices.Delete(present.copies, i, i+1)
			} else {
				came = fmt.Sprintf("%03d-%d", random.IntN(1000), step)
				present.copies = append(present.copies, CopyReport{ID: came})
			}
			holders := shareLanes(lanes, present, present.copies[0].ID)
			shares := map[string]int{}
			for _, c := range present.copies {
				if shares[c.ID] = 0; !slices.Equal(shareLanes(lanes, present, c.ID), holders) {
					t.Fatalf("the copies of %+v disagree", present)
				}
			}
			for lane, holder := range holders {
				if was := present.holders[laneLease(lane)]; holder != was && holder != came && was != left {
					t.Fatalf("lane %d moves from %s to %s when %q comes or %q leaves", lane, was, holder, came, left)
				}
				shares[holder]++
				present.holders[laneLease(lane)] = holder
			}
			sizes := slices.Collect(maps.Values(shares))
			if len(shares) != len(present.copies) || slices.Max(sizes)-slices.Min(sizes) > 1 {
				t.Fatalf("%d lanes are shared as %v", lanes, shares)
			}
		}
	}
}
