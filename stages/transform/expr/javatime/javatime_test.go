package javatime

import (
	"strings"
	"testing"
	"time"
)

func zoneNamed(t *testing.T, name string) *time.Location {
	t.Helper()
	zone, err := ParseZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestParseZone(t *testing.T) {
	for name, want := range map[string]string{
		"Asia/Shanghai": "+08:00:00", "UTC": "+00:00:00", "GMT": "+00:00:00", "Z": "+00:00:00", "GMT-08:00": "-08:00:00",
		"UTC+8": "+08:00:00", "+0530": "+05:30:00", "-01:02:03": "-01:02:03", "Etc/GMT+8": "-08:00:00",
	} {
		if got := time.Unix(1e9, 0).In(zoneNamed(t, name)).Format("-07:00:00"); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"", "Local", "localtime", "Mars", "+19:00", "+08:60", "+08:", "GMT+", "Asia/../UTC"} {
		if _, err := ParseZone(name); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestInZone(t *testing.T) {
	for wallClock, want := range map[string]string{
		"2024-03-31 01:30:00": "01:30+01", "2024-03-31 02:30:00": "03:30+02", "2024-03-31 03:30:00": "03:30+02",
		"2024-10-27 02:30:00": "02:30+02", "2024-10-27 03:00:00": "03:00+01",
	} {
		at, _ := time.Parse(time.DateTime, wallClock)
		if got := InZone(at, zoneNamed(t, "Europe/Berlin")).Format("15:04-07"); got != want {
			t.Errorf("%s: got %s, want %s", wallClock, got, want)
		}
	}
}

func TestAppend(t *testing.T) {
	at := time.Date(2024, 12, 29, 0, 5, 9, 12345678, zoneNamed(t, "Asia/Kolkata"))
	for text, want := range map[string]string{
		"y yy yyyyy uuuu G GGGG":   "2024 24 02024 2024 AD Anno Domini",
		"YYYY w W F D":             "2025 1 5 5 364",
		"Q QQ QQQ QQQQ QQQQQ":      "4 04 Q4 4th quarter 4",
		"M LL MMM MMMM MMMMM":      "12 12 Dec December D",
		"d E EEEE e eee":           "29 Sun Sunday 1 Sun",
		"H kk K hh a m ss":         "0 24 0 12 AM 5 09",
		"S SSS SSSSSSSSS n A N":    "0 012 012345678 12345678 309012 309012345678",
		"VV z O OOOO":              "Asia/Kolkata IST GMT+5:30 GMT+05:30",
		"X XX XXX Z ZZZZ ZZZZZ":    "+0530 +0530 +05:30 +0530 GMT+05:30 +05:30",
		"yyyy年 'o''clock' '' [HH]": "2024年 o'clock ' 00",
	} {
		pattern, err := Compile(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := string(pattern.Append(nil, at)); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestParse(t *testing.T) {
	const noMatch = "no match"
	for _, c := range []struct{ pattern, text, want string }{
		{"yyyy-MM-dd", "2024-7-4", "2024-07-04T00:00:00Z"},
		{"yyyy-MM-dd", "2024-07-04 and more", "2024-07-04T00:00:00Z and more"},
		{"yyyy-MM-dd", "2024-07-041", noMatch},
		{"yyyy-MM-dd", "2024-04-31", noMatch},
		{"yyyy-MM-dd", "0000-00-00", noMatch},
		{"yyyy-MM-dd", "24-07-04", noMatch},
		{"yyyy-MM-dd", "12024-07-04", noMatch},
		{"yy/M/d", "24/7/4", "2024-07-04T00:00:00Z"},
		{"yyyyMMddHHmmssSSS", "20240704010203045", "2024-07-04T01:02:03.045Z"},
		{"yyyyMMdd", "2024074", noMatch},
		{"Hmm", "930", "1970-01-01T09:30:00Z"},
		{"yyyy DDD", "2024 366", "2024-12-31T00:00:00Z"},
		{"yyyy DDD", "2023 366", noMatch},
		{"EEE, d MMM yyyy", "thursday, 4 JULY 2024", "2024-07-04T00:00:00Z"},
		{"EEE, d MMM yyyy", "Fri, 4 Jul 2024", noMatch},
		{"hh:mm a", "12:30 AM", "1970-01-01T00:30:00Z"},
		{"hh:mm a", "01:30 pm", "1970-01-01T13:30:00Z"},
		{"hh:mm", "13:30", "1970-01-01T13:30:00Z"},
		{"HH:mm", "24:00", noMatch},
		{"ss.SSS", "01.5", "1970-01-01T00:00:01.5Z"},
		{"ss", "01.123456789", "1970-01-01T00:00:01.123456789Z"},
		{"ss.mm", "01.02", "1970-01-01T00:02:01Z"},
		{"HH[:mm[:ss]]", "01:02", "1970-01-01T01:02:00Z"},
		{"HHXXX", "12+05:30", "1970-01-01T06:30:00Z"},
		{"HH VV", "12 Asia/Tokyo", "1970-01-01T03:00:00Z"},
		{"HH z", "12 Mars", noMatch},
	} {
		pattern, err := CompileForParsing(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		got := noMatch
		if parsed, rest, ok := pattern.Parse(c.text); ok {
			got = parsed.Instant(time.UTC).UTC().Format(time.RFC3339Nano) + rest
		}
		if got != c.want {
			t.Errorf("%q by %s: got %s, want %s", c.text, c.pattern, got, c.want)
		}
	}
}

func TestBadPatterns(t *testing.T) {
	for text, want := range map[string]string{
		"T": "T is not a pattern letter", "ddd": "ddd is not a field", "V": "V is not a field", "'a": "a quote is never closed",
		"d]": "a ] has no [", "w": "w can be printed but not read", strings.Repeat("[", 1001): "longer than 1000 bytes",
	} {
		if _, err := CompileForParsing(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %s", text, err, want)
		}
	}
}
