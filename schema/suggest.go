package schema

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// Suggest returns `; did you mean "x"?` with the candidate nearest to a mistyped name, or "" if there are none.
func Suggest(name string, candidates []string) string {
	nearest, best := "", -1.0
	for _, candidate := range candidates {
		if likeness := levenshtein.Match(strings.ToLower(name), strings.ToLower(candidate), nil); likeness > best {
			nearest, best = candidate, likeness
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}

// SuggestID is Suggest among table ids.
func SuggestID(text string, ids []ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return Suggest(text, names)
}
