package evolve

import (
	"testing"

	"github.com/jetcdc/jetcdc/schema"
)

func TestOnlyTheLatestAnswerOnMisfitsIsKept(t *testing.T) {
	with := func(kind schema.Kind) *schema.Table {
		return &schema.Table{ID: schema.ID{Name: "t"}, Columns: []schema.Column{{Name: "n", Type: schema.Type{Kind: kind}}}}
	}
	e := &Evolver{policy: new(Policy), misfits: misfitCache{}}
	for range 10 {
		if !e.rowCheck(with(schema.BigInt), with(schema.Int)).mayMisfit || e.rowCheck(with(schema.Int), with(schema.BigInt)).mayMisfit {
			t.Fatal("only a BIGINT may not fit an INT")
		}
	}
	if len(e.misfits) != 1 {
		t.Errorf("one table has %d answers", len(e.misfits))
	}
}
