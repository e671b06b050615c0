package expr

// LikeRegexes returns the constant patterns of each LIKE without ESCAPE, which finds a regex.
func (e *Expression) LikeRegexes() (patterns []string) {
	e.root.walk(func(n *node) {
		if n.function == likeRegex && n.args[1].function == nil && n.args[1].typ.Kind.IsText() {
			patterns = append(patterns, n.args[1].value.Text())
		}
	})
	return patterns
}
