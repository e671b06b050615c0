package javaregex

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// marked returns s with each match of the group in angle brackets.
func marked(t *testing.T, re *Regexp, s string, group int) string {
	t.Helper()
	var out strings.Builder
	copied := 0
	err := re.Each(s, group, func(start, end int) bool {
		out.WriteString(s[copied:start] + "<" + s[start:end] + ">")
		copied = end
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.String() + s[copied:]
}

func TestMatchesAsJavaDoes(t *testing.T) {
	for _, c := range []struct{ pattern, want string }{
		{`b名`, "a<b名>c"},
		{`^ab`, "<ab>ab"},
		{`^b`, "ab"},
		{`b*`, "<>a<b><>c<>"},
		{`\d+`, "<12>٣"},
		{`\w+`, "<a_1>é"},
		{`\s`, "<\v>\u00a0"},
		{`(?U)\w+`, "<a_1é٣>"},
		{`\h\v`, "<\u00a0\u2028>"},
		{`.+`, "<a😀>\r<b>\u2028"},
		{`(?s).+`, "<a\r\n>"},
		{`(?d).+`, "<a\r>\n"},
		{`a$`, "a\n<a>\r\n"},
		{`$`, "a<>\r\n<>"},
		{`a\Z`, "<a>\n"},
		{`a\z`, "a\n"},
		{`(?m)^`, "<>a\r\n<>b\r"},
		{`(?m)$`, "a<>\r\nb<>"},
		{`\R`, "<\r\n><\n>"},
		{`\bé\b`, "<é> éa"},
		{`(?i)ké`, "<Ké> KÉ \u212aé"},
		{`(?iu)ké`, "<KÉ> <\u212aé>"},
		{`(?i)[^a]`, "aA<b>"},
		{`(?i)\p{Lower}`, "<A>É"},
		{`((?i)a)a`, "<Aa> AA"},
		{`(?i:a)a(?i)b(?-i)c`, "<AaBc> AaBC"},
		{"(?x) a [b ] # c\n \\ d", "<ab d>"},
		{`\Qa.\E+`, "<a..>ab"},
		{`[\Q^]\E]`, "<^><]>a"},
		{`a*+a`, "aaa"},
		{`(a|b){1,2}+c`, "a<abc>"},
		{`a+?`, "<a><a>"},
		{`(?<=a)b(?!c)`, "a<b> abc b"},
		{`(?<x>a)(b)\2\k<x>`, "<abba>"},
		{`(a)\11`, "<aa1>"},
		{`(?i)(a)\1`, "<aA>"},
		{`[a-c[x-z]]`, "<b><y>m["},
		{`[a-z&&[^b]]`, "<a>b"},
		{`[a-c-[b]]`, "<b><->"},
		{`[]a-]`, "<]><a><->"},
		{`[a&&b]`, "ab"},
		{`[^\W\d]`, "<a>1-"},
		{`\p{Alpha}\p{Punct}`, "<a$>é!"},
		{`\pL\P{L}`, "<é1>"},
		{`\p{IsHan}\p{sc=Latin}\p{InHiragana}\p{javaUpperCase}\p{IsWhite_Space}`, "<名éのÉ >"},
		{`\x41\u00e9\0101\cA\t\x{1F600}\uD83D\uDE00\-`, "<AéA\x01\t😀😀->"},
	} {
		re, err := Compile(c.pattern)
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
			continue
		}
		s := strings.NewReplacer("<", "", ">", "").Replace(c.want)
		if got := marked(t, re, s, 0); got != c.want {
			t.Errorf("%s: got %q, want %q", c.pattern, got, c.want)
		}
		if found, err := re.Find(s); err != nil || found != (s != c.want) {
			t.Errorf("%s: Find(%q) is %t, %v", c.pattern, s, found, err)
		}
	}
}

func TestNamedGroupsAreNumberedInOrder(t *testing.T) {
	re, err := Compile(`(?<first>名)(?:-)(b)`)
	if err != nil {
		t.Fatal(err)
	}
	if got := marked(t, re, "名-b名-b", 1); got != "<名>-b<名>-b" || re.Groups() != 2 {
		t.Errorf("got %q of %d groups", got, re.Groups())
	}
}

func TestRefusals(t *testing.T) {
	for want, patterns := range map[error][]string{
		ErrSyntax: {
			`(`, `)`, `[a`, `[]`, `*a`, `a**`, `a{`, `a{x}`, `a{2,1}`, `[z-a]`, `[a-\d]`, `\`, `\y`, `\0`, `\xZZ`, `\u12`, `\p{Nope}`,
			`(?#comment)`, `(?P<a>b)`, `(?<1>a)`, `(?<a>.)(?<a>.)`, `\k<a>`,
		},
		ErrUnsupported: {
			`\N{DIGIT ONE}`, `\b{g}`, `(?c)a`, `\p{InOgham}`, `\1`, strings.Repeat("a", MaxPatternBytes+1),
			strings.Repeat("(", MaxDepth+1), strings.Repeat("[", MaxDepth+1), strings.Repeat(`\pL`, 1000),
		},
	} {
		for _, pattern := range patterns {
			if _, err := Compile(pattern); !errors.Is(err, want) {
				t.Errorf("%.20s: got %v, want %v", pattern, err, want)
			}
		}
	}
}

func TestEndlessSearchIsGivenUp(t *testing.T) {
	re, err := Compile(`^(a|aa?)+\1$`)
	if err != nil {
		t.Fatal(err)
	}
	re.engine.MatchTimeout = time.Millisecond
	s := strings.Repeat("a", 200) + "b"
	if _, err := re.Find(s); !errors.Is(err, ErrTooCostly) {
		t.Errorf("Find: %v", err)
	}
	if err := re.Each(s, 0, func(int, int) bool { return true }); !errors.Is(err, ErrTooCostly) {
		t.Errorf("Each: %v", err)
	}
}

func TestEngineTakesEveryTranslation(t *testing.T) {
	pieces := strings.Fields(`a é . ^ $ | ( ) (?: (?= (?<! (?<n> (?iu) (?mx) [ ] [^ && - * + ? {2} { } \ \W \b \R \Q \E \p \x \u \0 \c #`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		var pattern string
		for range 1 + random.IntN(6) {
			pattern += pieces[random.IntN(len(pieces))]
		}
		re, err := Compile(pattern)
		if err == nil {
			_, err = re.Find("aé\r\n-")
		}
		if err != nil && !errors.Is(err, ErrSyntax) {
			t.Fatalf("%s: %v", pattern, err)
		}
	}
}
