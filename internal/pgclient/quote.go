package pgclient

import "strings"

// MaxName is the most bytes in a name. The server cuts a longer one without an error.
const MaxName = 63

// Name quotes the parts of a name, and joins them with dots.
func Name(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
	}
	return strings.Join(quoted, ".")
}

// Literal quotes a text, which must hold no NUL. It relies on standard_conforming_strings, which every session sets.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
