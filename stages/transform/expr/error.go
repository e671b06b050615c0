package expr

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Error is a fault in the text of an expression.
type Error struct {
	// Text is the whole filter or projection.
	Text string
	// Offset is the place of the fault in Text, in bytes.
	Offset  int
	Message string
}

func errorAt(text string, offset int, format string, args ...any) error {
	return &Error{Text: text, Offset: offset, Message: fmt.Sprintf(format, args...)}
}

// Error prints the message, then the line with the fault and a caret under it. A long line is clipped.
func (e *Error) Error() string {
	const reach = 60
	offset := min(max(e.Offset, 0), len(e.Text))
	before := []rune(e.Text[strings.LastIndexByte(e.Text[:offset], '\n')+1 : offset])
	rest, _, _ := strings.Cut(e.Text[offset:], "\n")
	after := []rune(strings.TrimSuffix(rest, "\r"))
	if len(before) > reach {
		before = append([]rune("..."), before[len(before)-reach:]...)
	}
	if len(after) > reach {
		after = append(after[:reach], []rune("...")...)
	}
	var indent strings.Builder
	for _, r := range before {
		indent.WriteString(blankFor(r))
	}
	return fmt.Sprintf("%s\n  %s%s\n  %s^", e.Message, string(before), string(after), indent.String())
}

// blankFor returns white space that a terminal draws as wide as r.
func blankFor(r rune) string {
	switch kind := width.LookupRune(r).Kind(); {
	case r == '\t':
		return "\t"
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return ""
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return "  "
	default:
		return " "
	}
}
