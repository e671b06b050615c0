package mysql

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"
)

var opaqueInJSON = regexp.MustCompile(`"base64:type\d+:[A-Za-z0-9+/=]{77,}"`)

// wrapBase64 breaks a binary value inside JSON into lines, as MySQL does.
func wrapBase64(quoted []byte) []byte {
	const lineLength = 76
	start := bytes.LastIndexByte(quoted, ':') + 1
	lines := slices.Collect(slices.Chunk(quoted[start:len(quoted)-1], lineLength))
	return slices.Concat(quoted[:start], bytes.Join(lines, []byte(`\n`)), []byte(`"`))
}

// normalJSON gives a document MySQL's spacing and escapes, in which the library's rendering of the binlog differs.
func normalJSON(text []byte, compact bool) []byte {
	if len(text) == 0 {
		return []byte("null") // what the server makes of an empty value
	}
	if bytes.Contains(text, []byte(`"base64:type`)) {
		text = opaqueInJSON.ReplaceAllFunc(text, wrapBase64)
	}
	out := make([]byte, 0, len(text)+len(text)/8)
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			if code, err := strconv.ParseUint(string(text[min(i+2, len(text)):min(i+6, len(text))]), 16, 16); text[i+1] == 'u' && err == nil && code > '"' && code != '\\' && utf8.ValidRune(rune(code)) {
				out, i = utf8.AppendRune(out, rune(code)), i+5
			} else {
				out, i = append(out, c, text[i+1]), i+1
			}
		case inString || c == '"':
			out, inString = append(out, c), inString != (c == '"')
		case (c == ',' || c == ':') && !compact:
			out = append(out, c, ' ')
		case c != ' ':
			out = append(out, c)
		}
	}
	return out
}
