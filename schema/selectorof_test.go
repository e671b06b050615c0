package schema

import (
	"math/rand/v2"
	"testing"
)

func TestSelectorOfTakesOneTable(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune("aAkKK.,\\[]{}()?<>*+^$|#-' \t\x1b\u00a0\u202eé表")
	name := func() (text string) {
		for range 1 + random.IntN(3) {
			text += string(letters[random.IntN(len(letters))])
		}
		return text
	}
	var ids []ID
	for range 400 {
		ids = append(ids, ID{Schema: []string{"db", "DB", "-d.b"}[random.IntN(3)], Name: name()})
	}
	for _, id := range ids {
		selector, err := ParseSelector(SelectorOf(id, ids) + ",other.table")
		if err != nil {
			t.Fatal(err)
		}
		for _, other := range ids {
			if selector.Match(other) != (other == id) {
				t.Fatalf("%q, for %q, is wrong about %q", selector, id, other)
			}
		}
	}
}
