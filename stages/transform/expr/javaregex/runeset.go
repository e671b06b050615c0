package javaregex

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// span is the runes from low to high inclusive.
type span struct{ low, high rune }

// runeSet is spans that are in order and do not touch. It is immutable.
type runeSet []span

func newSet(spans []span) runeSet {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	var set runeSet
	for _, next := range spans {
		if last := len(set) - 1; last >= 0 && next.low <= set[last].high+1 {
			set[last].high = max(set[last].high, next.high)
		} else {
			set = append(set, next)
		}
	}
	return set
}

// ranges returns the set of the spans that each pair of runes bounds.
func ranges(bounds string) runeSet {
	var spans []span
	for pair := range slices.Chunk([]rune(bounds), 2) {
		spans = append(spans, span{pair[0], pair[1]})
	}
	return newSet(spans)
}

func tables(all ...*unicode.RangeTable) runeSet {
	var spans []span
	add := func(low, high, stride rune) {
		if stride == 1 {
			spans = append(spans, span{low, high})
			return
		}
		for r := low; r <= high; r += stride {
			spans = append(spans, span{r, r})
		}
	}
	for _, table := range all {
		for _, r := range table.R16 {
			add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
		}
		for _, r := range table.R32 {
			add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
		}
	}
	return newSet(spans)
}

func (s runeSet) union(other runeSet) runeSet { return newSet(slices.Concat(s, other)) }

func (s runeSet) intersection(other runeSet) runeSet {
	return s.complement().union(other.complement()).complement()
}

func (s runeSet) complement() runeSet {
	var gaps runeSet
	var next rune
	for _, covered := range s {
		if covered.low > next {
			gaps = append(gaps, span{next, covered.low - 1})
		}
		next = covered.high + 1
	}
	if next <= unicode.MaxRune {
		gaps = append(gaps, span{next, unicode.MaxRune})
	}
	return gaps
}

// casedRunes returns the runes that have another case.
var casedRunes = sync.OnceValue(func() runeSet {
	spans := []span{{'ß', 'ß'}}
	for _, cased := range unicode.CaseRanges {
		spans = append(spans, span{rune(cased.Lo), rune(cased.Hi)})
	}
	return newSet(spans)
})

var asciiLetters = ranges("AZaz")

// withOtherCases adds the other cases of the ASCII letters in s, or of all its letters.
func (s runeSet) withOtherCases(beyondASCII bool) runeSet {
	candidates := asciiLetters
	if beyondASCII {
		candidates = casedRunes()
	}
	spans := slices.Clone(s)
	for _, letters := range s.intersection(candidates) {
		for r := letters.low; r <= letters.high; r++ {
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				if beyondASCII || other <= unicode.MaxASCII {
					spans = append(spans, span{other, other})
				}
			}
		}
	}
	return newSet(spans)
}

// String returns the engine's pattern for one rune of the set.
func (s runeSet) String() string {
	switch {
	case len(s) == 0:
		return "(?:(?!))"
	case len(s) == 1 && s[0].low == s[0].high:
		return Quote(s[0].low)
	}
	var class strings.Builder
	class.WriteByte('[')
	for _, covered := range s {
		class.WriteString(Quote(covered.low))
		if covered.high > covered.low {
			class.WriteString("-" + Quote(covered.high))
		}
	}
	return class.String() + "]"
}
