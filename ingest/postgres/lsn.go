package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// lsn is a position in the WAL.
type lsn uint64

func (l lsn) String() string {
	text := strconv.AppendUint(make([]byte, 0, 17), uint64(l>>32), 16)
	text = strconv.AppendUint(append(text, '/'), uint64(uint32(l)), 16)
	return strings.ToUpper(string(text))
}

func parseLSN(text string) (lsn, error) {
	highText, lowText, _ := strings.Cut(text, "/")
	high, highErr := strconv.ParseUint(highText, 16, 32)
	low, lowErr := strconv.ParseUint(lowText, 16, 32)
	if highErr != nil || lowErr != nil {
		return 0, fmt.Errorf("%q is not a position in a WAL", text)
	}
	return lsn(high<<32 | low), nil
}

// UnmarshalJSON takes a pg_lsn, and leaves 0 for NULL.
func (l *lsn) UnmarshalJSON(text []byte) (err error) {
	if string(text) != "null" {
		*l, err = parseLSN(strings.Trim(string(text), `"`))
	}
	return err
}

// place is a point between two of the changes that the slot sends. Transactions come in the order of their commits, and
// each always has the same changes, so those are counted: their own positions repeat and go backwards.
type place struct {
	// At is past the commit of every transaction that lies wholly before the place.
	At lsn `msgpack:"at"`
	// Within counts the changes before the place of the transaction that commits at Of. Of is 0 if there is no such transaction.
	Of     lsn `msgpack:"of,omitempty"`
	Within int `msgpack:"within,omitempty"`
}

func (p place) String() string {
	if p.Within == 0 {
		return p.At.String()
	}
	return fmt.Sprintf("%s+%d", p.At, p.Within)
}

// follows reports whether the place lies after the change of an index in the transaction that commits at a position.
func (p place) follows(commit lsn, index int) bool {
	return commit < p.At || commit == p.Of && index < p.Within
}

func comparePlaces(a, b place) int {
	return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Of, b.Of), cmp.Compare(a.Within, b.Within))
}

// xid names a transaction. It wraps around, and so has no order of its own.
type xid uint32

// snapshot tells which transactions a query sees. No position does: a commit is sent before queries see it.
type snapshot struct {
	// next is the first that had not ended, of those after the last that had. open are the earlier ones that had not.
	next xid
	open []xid
}

// UnmarshalJSON takes a pg_snapshot.
func (s *snapshot) UnmarshalJSON(text []byte) error {
	numbers := strings.FieldsFunc(string(text), func(r rune) bool { return r == '"' || r == ':' || r == ',' })
	var xids []xid
	for _, number := range numbers {
		withEpoch, err := strconv.ParseUint(number, 10, 64)
		if err != nil || len(numbers) < 2 {
			return fmt.Errorf("%s is not a snapshot", text)
		}
		xids = append(xids, xid(withEpoch))
	}
	*s = snapshot{next: xids[1], open: xids[2:]}
	return nil
}

// sees takes a transaction that has committed.
func (s *snapshot) sees(committed xid) bool {
	return int32(committed-s.next) < 0 && !slices.Contains(s.open, committed)
}

func (s *snapshot) equals(other *snapshot) bool {
	return s.next == other.next && slices.Equal(s.open, other.open)
}
