package file

import (
	"bytes"
	"regexp"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema/event"
)

var arrayStart = regexp.MustCompile(`^\[\s*(\{|$)`)

// layoutAdviser says of a line that cannot be read when the whole file is likely not JSON Lines.
type layoutAdviser struct{ ingest.Output }

// Dirty implements ingest.Output.
func (out layoutAdviser) Dirty(record event.Dirty) error {
	switch {
	case bytes.Contains(record.Value, []byte("}\r{")):
		record.Cause += "; the lines end in a carriage return alone, so save the file with LF or CRLF"
	case arrayStart.Match(record.Value):
		record.Cause += "; a JSON array starts here, so put one object on each line, as jq -c '.[]' does"
	}
	return out.Output.Dirty(record)
}
