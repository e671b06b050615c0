package verify

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func TestSpillSortsAcrossLevels(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for count, levels := range map[int]int{0: 0, 3: 0, 100: 1, 2000: 2} {
		s := &spill{folder: t.TempDir(), limit: 200}
		var want, got [][]byte
		for range count {
			record := make([]byte, 8+random.IntN(8))
			for i := range record {
				record[i] = byte(random.IntN(2)) // so that prefixes and whole records repeat
			}
			if want = append(want, record); s.add(record) != nil {
				t.Fatal("cannot add a record")
			}
		}
		err := s.each(func(record []byte) error {
			got = append(got, bytes.Clone(record))
			return nil
		})
		if slices.SortFunc(want, bytes.Compare); err != nil || !slices.EqualFunc(got, want, bytes.Equal) || len(s.levels) != levels {
			t.Errorf("%d records come out as %d, over %d levels, or out of order: %v", count, len(got), len(s.levels), err)
		}
		if left, _ := os.ReadDir(s.folder); len(left) > 0 {
			t.Errorf("a crash would leave %d files", len(left))
		}
		s.close()
	}
}
