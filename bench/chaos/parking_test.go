package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
	"github.com/jetcdc/jetcdc/ingest"
)

// A parking lasts some rounds, so that other faults fall into it and into its release. Neither table that is parked can
// be mended by a copy: visits keeps rows that MySQL has deleted, and trail is a log.

func hasPhase(shown *status.Status, table string, phase ingest.Phase) bool {
	return slices.ContainsFunc(shown.Tables, func(t status.Table) bool { return t.Table == table && t.Phase == phase })
}

// parkSource gives visits a row that its rule fails on, and takes that away again.
func (s *storm) parkSource() string {
	if !s.take("visits") {
		return ""
	}
	s.must(s.mysql.Exec("BEGIN", "INSERT INTO shop.visits VALUES (2000000000)", "DELETE FROM shop.visits WHERE step = 2000000000", "COMMIT"))
	return "visits"
}

// parkSink has the catalog refuse the commits of trail, until the round ends.
func (s *storm) parkSink() string {
	if !s.take("catalog") {
		return ""
	}
	s.catalog.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsCommit(r) && strings.HasSuffix(r.URL.Path, "/trail") {
			rig.Refuse(w, http.StatusBadRequest, "the table is frozen")
			return
		}
		next.ServeHTTP(w, r)
	})
	s.after(pastALease/2, func() {
		s.catalog.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
	})
	return "trail"
}

// unpark applies the remedies for the tables that a status shows as parked.
func (s *storm) unpark(shown *status.Status) {
	if hasPhase(shown, "shop.visits", ingest.Parked) {
		s.released++
		s.eventually("the resync is taken", func() bool { return s.awaitExit(s.command("resync", "resync", "shop.visits")) == 0 })
	}
	if hasPhase(shown, "shop.orders", ingest.Parked) {
		s.released++
		passing := s.start("transform")
		s.await("an instance has started, and so asked for another try", func(now *status.Status) bool {
			return slices.Contains(s.active(now, "transform"), passing)
		})
		s.stop(passing)
	}
}

// unparkAll returns once the sink has caught up, and no table is parked.
func (s *storm) unparkAll() {
	const tries = 3
	for try := range tries {
		if s.awaitExit(s.command(fmt.Sprint("unpark", try), "run", "--stage", "transform", "--until-caught-up")) == 0 {
			return
		}
		s.unpark(s.status())
	}
	s.Fatal("tables stay parked after their remedies")
}
