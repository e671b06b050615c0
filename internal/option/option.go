// Package option is how a connector or stage declares what it takes from the pipeline file. Each option is
// declared once, bound to the variable that it sets; validation and the reference page come from that.
package option

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/jetcdc/jetcdc/schema"
)

// Support says what jetcdc does with an option.
type Support uint8

const (
	// Honoured options take effect.
	Honoured Support = iota
	// Inert options only tune Flink. They are accepted and logged.
	Inert
	// Refused options would change the data if they were ignored.
	Refused
)

// Form is what an option's value looks like, as far as an editor can tell.
type Form uint8

// The forms.
const (
	AnyText Form = iota
	WholeNumber
	Switch
	OneWord
)

// Option is one key, or with a key that ends in *, a family of keys.
type Option struct {
	Key      string
	Default  string
	Doc      string
	Required bool
	Support  Support
	Form     Form
	// Words are those of the form OneWord, and Least and Most bound a WholeNumber.
	Words       []string
	Least, Most int
	set         func(key, text string) error
	// anyCase says that the file may spell the key in any case.
	anyCase bool
	// given, if not nil, is set if the file has the key.
	given *bool
}

// Mandatory returns the option marked as required.
func (o Option) Mandatory() Option {
	o.Required = true
	return o
}

// InAnyCase returns the option with a key that may be spelled in any case.
func (o Option) InAnyCase() Option {
	o.anyCase = true
	return o
}

// NotingIfGiven returns the option with a flag that tells a value in the file from the same value by default.
func (o Option) NotingIfGiven(given *bool) Option {
	o.given = given
	return o
}

// Func declares an option that set parses. Its errors must not quote a secret.
func Func(key, fallback, doc string, set func(text string) error) Option {
	return Option{Key: key, Default: fallback, Doc: doc, set: func(_, text string) error { return set(text) }}
}

func parsed[T any](into *T, key, fallback, doc string, parse func(string) (T, error)) Option {
	return Func(key, fallback, doc, func(text string) error {
		value, err := parse(strings.TrimSpace(text))
		if err == nil {
			*into = value
		}
		return err
	})
}

// Text declares an option that is taken as it is.
func Text(into *string, key, fallback, doc string) Option {
	return Func(key, fallback, doc, func(text string) error {
		*into = text
		return nil
	})
}

// Int declares a whole number within bounds.
func Int(into *int, key, fallback string, least, most int, doc string) Option {
	option := parsed(into, key, fallback, doc, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	})
	option.Form = WholeNumber
	option.Least = least
	option.Most = most
	return option
}

// ParseBool reads true or false in any case.
func ParseBool(text string) (bool, error) {
	choice, err := choose(text, []string{"true", "false"})
	return choice == "true", err
}

// Bool declares a switch.
func Bool(into *bool, key, fallback, doc string) Option {
	option := parsed(into, key, fallback, doc, ParseBool)
	option.Form = Switch
	return option
}

// Choice declares one of some words, in any case. It stores the word as choices spells it.
func Choice[T ~string](into *T, key string, fallback T, choices []T, doc string) Option {
	option := parsed(into, key, string(fallback), doc, func(text string) (T, error) { return choose(text, choices) })
	option.Form = OneWord
	for _, choice := range choices {
		option.Words = append(option.Words, string(choice))
	}
	return option
}

func choose[T ~string](text string, choices []T) (T, error) {
	var names []string
	for _, choice := range choices {
		if strings.EqualFold(string(choice), text) {
			return choice, nil
		}
		names = append(names, string(choice))
	}
	return "", fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
}

// Split returns the trimmed items of a comma-separated list, without empty ones.
func Split(text string) []string {
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// Choices declares a list of such words.
func Choices[T ~string](into *[]T, key string, choices []T, doc string) Option {
	return parsed(into, key, "", doc, func(text string) ([]T, error) {
		chosen := []T{}
		for _, item := range Split(text) {
			choice, err := choose(item, choices)
			if err != nil {
				return nil, err
			}
			chosen = append(chosen, choice)
		}
		return chosen, nil
	})
}

// Selector declares a table selector.
func Selector(into **schema.Selector, key, doc string) Option {
	return parsed(into, key, "", doc, schema.ParseSelector)
}

// Regex declares a regular expression in Java's style, which must match a whole text.
func Regex(into *func(string) bool, key, doc string) Option {
	return parsed(into, key, "", doc, func(text string) (func(string) bool, error) {
		matches, err := schema.CompileRegex(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a regular expression (%w)", text, err)
		}
		return matches, nil
	})
}

var (
	durationForm  = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)$`)
	durationUnits = map[string]time.Duration{
		"": time.Millisecond, "ms": time.Millisecond, "milli": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour, "d": 24 * time.Hour, "day": 24 * time.Hour,
	}
)

// Duration declares a span of time in Flink's spelling, where a bare number is milliseconds.
func Duration(into *time.Duration, key, fallback, doc string) Option {
	return parsed(into, key, fallback, doc, ParseDuration)
}

// ParseDuration reads what Duration takes.
func ParseDuration(text string) (time.Duration, error) {
	if match := durationForm.FindStringSubmatch(strings.ToLower(text)); match != nil {
		count, _ := strconv.ParseFloat(match[1], 64)
		unit, known := durationUnits[match[2]]
		if !known {
			unit = durationUnits[strings.TrimSuffix(match[2], "s")]
		}
		if span := count * float64(unit); span >= float64(time.Millisecond) && span < math.MaxInt64 {
			return time.Duration(span), nil
		}
	}
	return 0, fmt.Errorf("%q is not a duration of at least 1ms, such as 500ms, 30s or 3 min", text)
}

var (
	sizeUnit = regexp.MustCompile(`(?i)([kmgt])(?:b|[ie]bibytes)?$`)
	byteUnit = regexp.MustCompile(`(?i)([\d\s])bytes$`)
	// The library drops every comma, and so would read 1,5gb as 15gb.
	decimalComma = regexp.MustCompile(`,(\d{0,2}|\d{4,})(\D|$)`)
)

// Size declares a number of bytes in Flink's spelling, where units are powers of 1024.
func Size(into *int64, key, fallback string, least int64, doc string) Option {
	return parsed(into, key, fallback, doc, func(text string) (int64, error) {
		n, err := humanize.ParseBytes(sizeUnit.ReplaceAllString(byteUnit.ReplaceAllString(text, "$1"), "${1}ib"))
		if err != nil || decimalComma.MatchString(text) || n > math.MaxInt64 || int64(n) < least {
			return 0, fmt.Errorf("%q is not a size of at least %s, such as 150mb or 2gb", text, humanize.IBytes(uint64(least)))
		}
		return int64(n), nil
	})
}

// Family declares every key that starts with prefix. set receives the rest of the key.
func Family(prefix, doc string, set func(name, text string) error) Option {
	return Option{Key: prefix + "*", Doc: doc, set: func(key, text string) error { return set(key[len(prefix):], text) }}
}

// Ignored declares keys that only tune Flink.
func Ignored(keys ...string) []Option {
	options := make([]Option, len(keys))
	for i, key := range keys {
		options[i] = Option{Key: key, Support: Inert, set: func(string, string) error { return nil }}
	}
	return options
}

// Unsupported declares a key that jetcdc refuses, with what to do instead.
func Unsupported(key, remedy string) Option {
	return Option{Key: key, Doc: remedy, Support: Refused, set: func(string, string) error {
		return errors.New("not supported; " + remedy)
	}}
}

// UnsupportedSwitch is Unsupported for a switch, which may still be set to false.
func UnsupportedSwitch(key, remedy string) Option {
	option := Unsupported(key, remedy)
	option.Form = Switch
	refuse := option.set
	option.set = func(key, text string) error {
		if on, err := ParseBool(strings.TrimSpace(text)); err != nil || !on {
			return err
		}
		return refuse(key, text)
	}
	return option
}
