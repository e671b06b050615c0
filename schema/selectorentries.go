package schema

import "strings"

// Entries returns a selector for each item of the list. A nil selector has none.
func (s *Selector) Entries() (entries []*Selector) {
	if s == nil {
		return nil
	}
	var pending []string
	for piece := range strings.SplitSeq(s.text, ",") {
		pending = append(pending, piece)
		text := strings.Join(pending, ",")
		// A comma that is escaped, or lies in brackets or braces, ends no item.
		if len(entries) < len(s.alternatives) && len(splitSelector(text+",x")) == 2 {
			entries = append(entries, &Selector{text: strings.TrimSpace(text), alternatives: s.alternatives[len(entries):][:1]})
			pending = nil
		}
	}
	return entries
}

// CutNamespace returns the first part of one of Entries and the other two, if it has three. Else rest is all of it.
func (s *Selector) CutNamespace() (first, rest string, hasThreeParts bool) {
	for i, c := range s.text {
		// A dot that is escaped, or lies in brackets, ends no part.
		if c == '.' && len(s.alternatives[0]) == 3 && len(splitSelector(s.text[:i+1] + "x")[0]) == 2 {
			return strings.TrimSpace(s.text[:i]), s.text[i+1:], true
		}
	}
	return "", s.text, false
}
