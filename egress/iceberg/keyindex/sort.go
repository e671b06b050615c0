package keyindex

import "slices"

func sortEntries(entries []entry) { sortByByte(entries, 64-8) }

// sortByByte sorts in place entries whose keys agree above a byte of the high half. Hashes fill its 256 values evenly.
func sortByByte(entries []entry, shift int) {
	const few = 48
	switch {
	case len(entries) <= few:
		for i, e := range entries {
			for ; i > 0 && compareKeys(e.key, entries[i-1].key) < 0; i-- {
				entries[i] = entries[i-1]
			}
			entries[i] = e
		}
		return
	case shift < 0:
		slices.SortFunc(entries, func(a, b entry) int { return compareKeys(a.key, b.key) })
		return
	}
	var next, end [256]int
	for i := range entries {
		end[byte(entries[i].key.Hi>>shift)]++
	}
	for digit := 1; digit < len(end); digit++ {
		next[digit] = end[digit-1]
		end[digit] += end[digit-1]
	}
	start := 0
	for digit := range end {
		for ; next[digit] < end[digit]; next[digit]++ {
			e := entries[next[digit]]
			for home := byte(e.key.Hi >> shift); int(home) != digit; home = byte(e.key.Hi >> shift) {
				e, entries[next[home]] = entries[next[home]], e
				next[home]++
			}
			entries[next[digit]] = e
		}
		sortByByte(entries[start:end[digit]], shift-8)
		start = end[digit]
	}
}
