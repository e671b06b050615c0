package mysqlddl

import "slices"

// Mentioned returns all words of a statement, a view or a stored program that might name a table or a routine. A
// program keeps the quotes that it was written with, so text in double quotes counts too.
func Mentioned(sql, database string, mode Mode) []Name {
	s := Statement{database: database}
	return append(s.allNames(tokenize(sql, mode)), s.allNames(tokenize(sql, mode|ansiQuotes))...)
}

// ReplacesProgram reports whether a statement may drop or redefine a view, a trigger or a routine.
func ReplacesProgram(sql string, mode Mode) bool {
	ts := tokenize(sql, mode)
	replaces := ts.accept("DROP") || ts.accept("ALTER") || ts.accept("CREATE", "OR", "REPLACE")
	return replaces && slices.ContainsFunc(ts, func(t token) bool { return t.isAny("VIEW", "TRIGGER", "FUNCTION", "PROCEDURE") })
}
