package stream

import "fmt"

// Identity is what a run's state belongs to. An empty part is one that this process does not know.
type Identity struct {
	Source string `msgpack:"source,omitempty"`
	Sink   string `msgpack:"sink,omitempty"`
	Rules  string `msgpack:"rules,omitempty"`
	// Zone tells the machines' time zones apart, where the rules use those.
	Zone string `msgpack:"zone,omitempty"`
}

// adopt fills in the parts that were unknown, and describes the first that differs.
func (i *Identity) adopt(other Identity) (conflict string) {
	const remedy = "; undo the edit, give this pipeline another pipeline.name, or run jetcdc reset to start over"
	for _, part := range []struct {
		stored         *string
		given, differs string
	}{
		{&i.Source, other.Source, fmt.Sprintf("its state belongs to the source %q, not %q", i.Source, other.Source) + remedy},
		{&i.Sink, other.Sink, fmt.Sprintf("its state belongs to the sink %q, not %q", i.Sink, other.Sink) + remedy},
		{&i.Rules, other.Rules, "it has run with other rules for transform or route, or for another time zone" + remedy},
		{&i.Zone, other.Zone, "its transform rules have run in another time zone than this machine's; set the variable TZ as it was, or run jetcdc reset to start over"},
	} {
		if *part.stored == "" {
			*part.stored = part.given
		} else if part.given != "" && part.given != *part.stored {
			return part.differs
		}
	}
	return ""
}
