package javaregex

import (
	"strings"
	"sync"
	"unicode"
)

var (
	horizontalSpace = ranges("  \t\t\u00A0\u00A0\u1680\u1680\u180E\u180E\u2000\u200A\u202F\u202F\u205F\u205F\u3000\u3000")
	verticalSpace   = ranges("\n\r\u0085\u0085\u2028\u2029")
	lineTerminators = ranges("\n\n\r\r\u0085\u0085\u2028\u2029")
)

// asciiClasses are the POSIX classes, which are ASCII unless the flag U is set.
var asciiClasses = map[string]runeSet{
	"Lower": ranges("az"), "Upper": ranges("AZ"), "ASCII": ranges("\x00\x7F"), "Alpha": ranges("AZaz"),
	"Digit": ranges("09"), "Alnum": ranges("09AZaz"), "Punct": ranges("!/:@[`{~"), "Graph": ranges("!~"),
	"Print": ranges(" ~"), "Blank": ranges("  \t\t"), "Cntrl": ranges("\x00\x1F\x7F\x7F"), "XDigit": ranges("09AFaf"),
	"Space": ranges("  \t\r"), "Word": ranges("09AZ__az"),
}

// unicodeClasses returns the properties that follow "Is", by their names in upper case without underscores.
var unicodeClasses = sync.OnceValue(func() map[string]runeSet {
	alphabetic := tables(unicode.L, unicode.Nl, unicode.Other_Alphabetic)
	lower, upper := tables(unicode.Ll, unicode.Other_Lowercase), tables(unicode.Lu, unicode.Other_Uppercase)
	digit, space, control := tables(unicode.Nd), tables(unicode.White_Space), tables(unicode.Cc)
	hex, blank := tables(unicode.Nd, unicode.Hex_Digit), tables(unicode.Zs).union(ranges("\t\t"))
	graph := tables(unicode.White_Space, unicode.Cc, unicode.Cs, unicode.Cn).complement()
	return map[string]runeSet{
		"ALPHABETIC": alphabetic, "ALPHA": alphabetic, "LETTER": tables(unicode.L), "ALNUM": alphabetic.union(digit),
		"LOWERCASE": lower, "LOWER": lower, "UPPERCASE": upper, "UPPER": upper, "TITLECASE": tables(unicode.Lt),
		"DIGIT": digit, "HEXDIGIT": hex, "XDIGIT": hex, "WHITESPACE": space, "SPACE": space, "BLANK": blank,
		"CONTROL": control, "CNTRL": control, "PUNCTUATION": tables(unicode.P), "PUNCT": tables(unicode.P),
		"GRAPH": graph, "PRINT": graph.union(tables(unicode.Zs)), "ASCII": asciiClasses["ASCII"],
		"IDEOGRAPHIC": tables(unicode.Ideographic), "JOINCONTROL": tables(unicode.Join_Control),
		"NONCHARACTERCODEPOINT": tables(unicode.Noncharacter_Code_Point), "ASSIGNED": tables(unicode.Cn).complement(),
		"WORD": alphabetic.union(tables(unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control)),
	}
})

// otherClasses returns the properties named after the methods of java.lang.Character, and the commonest blocks.
var otherClasses = sync.OnceValue(func() map[string]runeSet {
	is := unicodeClasses()
	breakingSpace := tables(unicode.Z).intersection(ranges("\u00A0\u00A0\u2007\u2007\u202F\u202F").complement())
	return map[string]runeSet{
		"JAVALOWERCASE": is["LOWER"], "JAVAUPPERCASE": is["UPPER"], "JAVATITLECASE": is["TITLECASE"],
		"JAVADIGIT": is["DIGIT"], "JAVALETTER": is["LETTER"], "JAVALETTERORDIGIT": is["LETTER"].union(is["DIGIT"]),
		"JAVAALPHABETIC": is["ALPHA"], "JAVAIDEOGRAPHIC": is["IDEOGRAPHIC"], "JAVADEFINED": is["ASSIGNED"],
		"JAVAISOCONTROL": is["CONTROL"], "JAVASPACECHAR": tables(unicode.Z),
		"JAVAWHITESPACE": breakingSpace.union(ranges("\t\r\x1C\x1F")),

		"INBASICLATIN": ranges("\x00\x7F"), "INLATIN1SUPPLEMENT": ranges("\u0080\u00FF"),
		"INCOMBININGDIACRITICALMARKS": ranges("\u0300\u036F"), "INGREEK": ranges("\u0370\u03FF"),
		"INCYRILLIC": ranges("\u0400\u04FF"), "INHEBREW": ranges("\u0590\u05FF"), "INARABIC": ranges("\u0600\u06FF"),
		"INTHAI": ranges("\u0E00\u0E7F"), "INGENERALPUNCTUATION": ranges("\u2000\u206F"),
		"INCJKSYMBOLSANDPUNCTUATION": ranges("\u3000\u303F"), "INHIRAGANA": ranges("\u3040\u309F"),
		"INKATAKANA": ranges("\u30A0\u30FF"), "INCJKUNIFIEDIDEOGRAPHS": ranges("\u4E00\u9FFF"),
		"INHANGULSYLLABLES": ranges("\uAC00\uD7AF"), "INHALFWIDTHANDFULLWIDTHFORMS": ranges("\uFF00\uFFEF"),
		"INEMOTICONS": ranges("\U0001F600\U0001F64F"),
	}
})

var nameSeparators = strings.NewReplacer("_", "", " ", "", "-", "")

func looseName(name string) string { return strings.ToUpper(nameSeparators.Replace(name)) }

// posixClass returns one of the asciiClasses, or its Unicode counterpart under the flag U.
func (t *translator) posixClass(name string) runeSet {
	if t.flags&unicodeClassesFlag != 0 {
		return unicodeClasses()[looseName(name)]
	}
	return asciiClasses[name]
}

// property returns the set that \p{name} stands for.
func (t *translator) property(name string) (runeSet, error) {
	if key, value, found := strings.Cut(name, "="); found {
		switch strings.ToLower(key) {
		case "sc", "script", "gc", "general_category":
			name = "Is" + value
		case "blk", "block":
			name = "In" + value
		}
	}
	if asciiClasses[name] != nil {
		return t.posixClass(name), nil
	}
	bare, prefixed := strings.CutPrefix(name, "Is")
	if category := unicode.Categories[bare]; category != nil {
		return tables(category), nil
	}
	if set := otherClasses()[looseName(bare)]; set != nil {
		return set, nil
	}
	if prefixed {
		if set := unicodeClasses()[looseName(bare)]; set != nil {
			return set, nil
		}
		for script, table := range unicode.Scripts {
			if looseName(script) == looseName(bare) {
				return tables(table), nil
			}
		}
	}
	if prefixed || strings.HasPrefix(name, "In") || strings.HasPrefix(name, "java") || name == "LD" || name == "L1" || name == "all" {
		return nil, unsupported("the property %.40q is not known", name)
	}
	return nil, syntaxError("there is no property %.40q", name)
}
