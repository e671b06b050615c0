package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// startLog makes a table without a key, where a commit that is made twice shows, and a catalog that has it.
func startLog(t *testing.T, sink ...string) (*trial, *rig.RESTCatalog) {
	t.Parallel()
	tr := newTrial(t)
	catalog := tr.startRESTCatalog()
	tr.useCatalog(properties{"uri": catalog.URL}, sink...)
	tr.sql("CREATE TABLE t (n INT)")
	tr.catchUp()
	return tr, catalog
}

// https://github.com/apache/iceberg/issues/14425
func TestCommitThatIsAppliedButAnswers504(t *testing.T) {
	// The library would replay a commit under this property.
	tr, catalog := startLog(t, "table.properties.commit.retry.num-retries: 4")
	var lost atomic.Int32
	catalog.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !rig.IsCommit(r) {
			next.ServeHTTP(w, r)
			return
		}
		lost.Add(1)
		rig.Hold(r, next)()
		http.Error(w, "<html>Gateway Timeout</html>", http.StatusGatewayTimeout)
	})
	for n := range 2 {
		tr.sql(fmt.Sprintf("INSERT INTO t VALUES (%d)", n+1))
		if log := tr.catchUp().stderr.String(); strings.Contains(log, "starting again") {
			t.Error("the writer did not find its own commit")
		}
	}
	if tr.expectRows("t", "[1]", "[2]"); lost.Load() < 2 {
		t.Errorf("only %d answers were lost", lost.Load())
	}
}

// holdCommitOfRows keeps back the first commit that adds rows, and gives the means to apply it.
func holdCommitOfRows(catalog *rig.RESTCatalog, answer func(http.ResponseWriter, *http.Request), others rig.Hook) <-chan func() *httptest.ResponseRecorder {
	held, taken := make(chan func() *httptest.ResponseRecorder, 1), new(atomic.Bool)
	catalog.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case taken.Load():
			others(w, r, next)
		case rig.IsCommit(r) && addsRows(r) && !taken.Swap(true):
			held <- rig.Hold(r, next)
			answer(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
	return held
}

func addsRows(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(`"added-records"`))
}

// https://github.com/apache/iceberg/issues/16008
func TestCommitThatIsAppliedAfterTheRestartedWriterHasReadTheTable(t *testing.T) {
	for name, first := range map[string]bool{"before its own commit": true, "after its own commit": false} {
		t.Run(name, func(t *testing.T) {
			tr, catalog := startLog(t)
			var late func() int
			ready := make(chan struct{})
			held := holdCommitOfRows(catalog, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if <-ready; first && rig.IsCommit(r) {
					late()
				}
				next.ServeHTTP(w, r)
			})
			tr.sql("INSERT INTO t VALUES (1), (2)")
			running := tr.run()
			apply := <-held
			late = sync.OnceValue(func() int { return apply().Code })
			running.crash()
			close(ready)
			tr.catchUp()
			if want := map[bool]int{true: http.StatusOK, false: http.StatusConflict}[first]; late() != want {
				t.Errorf("the late commit was answered with %d, want %d", late(), want)
			}
			tr.expectRows("t", "[1]", "[2]")
			// A delete reads every file of the table.
			tr.sql("INSERT INTO t VALUES (3)", "DELETE FROM t WHERE n = 1")
			tr.catchUp()
			tr.expectRows("t", "[2]", "[3]")
		})
	}
}

func TestSlowCommitThatOvertakesItsRepetition(t *testing.T) {
	tr, catalog := startLog(t, "sink.remote.timeout: 1s")
	var held <-chan func() *httptest.ResponseRecorder
	var overtaken atomic.Int32
	held = holdCommitOfRows(catalog, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsCommit(r) && overtaken.Load() == 0 {
			overtaken.Store(int32((<-held)().Code))
		}
		next.ServeHTTP(w, r)
	})
	tr.sql("INSERT INTO t VALUES (1), (2)")
	tr.catchUp()
	if tr.expectRows("t", "[1]", "[2]"); overtaken.Load() != http.StatusOK {
		t.Errorf("the slow commit was answered with %d", overtaken.Load())
	}
}

func TestCatalogThatIsDown(t *testing.T) {
	tr, catalog := startLog(t)
	running := tr.run().awaitCaughtUp()
	tr.must(catalog.Down())
	tr.sql("INSERT INTO t VALUES (1)")
	running.awaitLog("starting again from the checkpoint").stop()
	// A pipeline that has worked waits for its catalog.
	running = tr.run().awaitLog("starting again from the checkpoint")
	tr.must(catalog.Up())
	tr.sql("INSERT INTO t VALUES (2)")
	running.awaitMirrored("t")
	running.stop()
}

// flaky fails every nth request, by turns before applying it, after applying it, and in the middle of the answer.
func flaky(n int32, failures *atomic.Int32) rig.Hook {
	var requests atomic.Int32
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if requests.Add(1)%n != 0 {
			next.ServeHTTP(w, r)
			return
		}
		switch failures.Add(1) % 3 {
		case 0:
			w.WriteHeader(http.StatusTooManyRequests)
		case 1:
			rig.Hold(r, next)()
			w.WriteHeader(http.StatusInternalServerError)
		default:
			answer := rig.Hold(r, next)()
			maps.Copy(w.Header(), answer.Header())
			w.Header().Set("Content-Length", strconv.Itoa(answer.Body.Len()))
			if half := answer.Body.Len() / 2; half > 0 {
				w.WriteHeader(answer.Code)
				_, _ = w.Write(answer.Body.Bytes()[:half])
				_ = http.NewResponseController(w).Flush()
			}
			panic(http.ErrAbortHandler)
		}
	}
}

func TestFlakyCatalog(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	catalog := tr.startRESTCatalog()
	var failures atomic.Int32
	catalog.Intercept(flaky(4, &failures))
	tr.useCatalog(properties{"uri": catalog.URL})
	tr.exercise(func(name string) (*rig.Table, error) { return tr.lake(name), nil })
	if failures.Load() < 6 {
		t.Errorf("only %d requests failed", failures.Load())
	}
}
