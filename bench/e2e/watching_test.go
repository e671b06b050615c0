package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/bench/rig/browser"
)

// rowMark is in the values and defaults that no answer may hold.
const rowMark = "4111-1111"

// site is what a process serves with --http.
type site struct {
	tr   *trial
	port string
}

func (tr *trial) newSite() site { return site{tr, fmt.Sprint(sure(rig.FreePort()))} }

func (s site) url() string { return "http://127.0.0.1:" + s.port }

// get gives the code 0 while nothing listens.
func (s site) get(path string) (code int, body string) {
	response, err := http.Get(s.url() + path)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	body = string(sure(io.ReadAll(response.Body)))
	if strings.Contains(body, rowMark) || strings.Contains(body, rig.Password) || strings.Contains(body, catalogToken) {
		s.tr.Fatalf("%s gives away a value or a secret:\n%s", path, body)
	}
	return response.StatusCode, body
}

func (s site) await(path string, code int, word string) {
	s.tr.Helper()
	s.tr.eventually(fmt.Sprintf("%s answered %d with %q", path, code, word), func() bool {
		got, body := s.get(path)
		return got == code && strings.Contains(body, word)
	})
}

// metric adds up the series that have all these label values.
func (s site) metric(name string, labels ...string) (sum float64) {
	_, text := s.get("/metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	s.tr.must(err)
	for _, series := range families[name].GetMetric() {
		missing := slices.Clone(labels)
		for _, label := range series.GetLabel() {
			missing = slices.DeleteFunc(missing, func(value string) bool { return value == label.GetValue() })
		}
		if len(missing) == 0 {
			sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	return sum
}

func (s site) awaitMetric(want float64, name string, labels ...string) {
	s.tr.Helper()
	s.tr.eventually(fmt.Sprint(name, labels, " was ", want), func() bool { return s.metric(name, labels...) == want })
}

func TestWatchingThroughACatalogOutage(t *testing.T) {
	t.Parallel()
	const name, column = `<img src=x onerror="alert(1)">`, "<script>alert(2)</script>"
	tr := newTrial(t)
	tr.useNATS()
	catalog := tr.startRESTCatalog()
	tr.useCatalog(properties{"uri": catalog.URL, "token": catalogToken, "warehouse": "file://" + tr.folder + "/warehouse"})
	table, quoted := tr.database+"."+name, "`"+name+"`"
	tr.sql("CREATE TABLE "+quoted+" (id INT PRIMARY KEY, card TEXT)", "INSERT INTO "+quoted+" "+rig.Sequence(100)+"SELECT n, '"+rowMark+"' FROM numbers")
	upstream, sink := tr.newSite(), tr.newSite()
	tr.environment = []string{"JETCDC_STUCK_AFTER=5s", "XDG_CACHE_HOME=" + t.TempDir()}
	tr.start("run", "pipeline.yaml", "--stage", "capture,route,transform,schema-evolve", "--http", upstream.port).awaitCaughtUp()
	upstream.await("/readyz", 200, "ok")
	tab := browser.Open(t, upstream.url())
	tab.Await("#notices", "No process runs sink")

	writer := tr.start("run", "pipeline.yaml", "--stage", "sink", "--http", sink.port)
	tr.sql("ALTER TABLE "+quoted+" ADD `"+column+"` VARCHAR(20) COMMENT '"+rowMark+"'", "ALTER TABLE "+quoted+" ALTER `"+column+"` SET DEFAULT '"+rowMark+"'",
		"UPDATE "+quoted+" SET card = NULL WHERE id BETWEEN 10 AND 12", "DELETE FROM "+quoted+" WHERE id IN (20, 21)")
	for operation, count := range map[string]float64{"insert": 100, "update": 3, "delete": 2} {
		upstream.awaitMetric(count, "jetcdc_sink_table_rows_total", table, operation)
	}
	for _, stage := range []string{"capture", "route", "transform", "schema-evolve"} {
		upstream.awaitMetric(105, "jetcdc_process_rows_total", stage)
	}
	sink.awaitMetric(105, "jetcdc_process_rows_total")
	sink.awaitMetric(5, "jetcdc_stage_copies")
	tab.Await("#health", "running")
	tab.Await("#tables td", table+"|following|"+table+"|100|3|2|")
	tab.Click("#tables button")
	tab.Await("#revisions", "create.table", "add.column", column+"VARCHAR(20)")
	upstream.await("/api/history?table="+url.QueryEscape(table), 200, "add.column")

	catalog.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		rig.Refuse(w, http.StatusServiceUnavailable, "no room for "+rowMark)
	})
	tr.sql("DELETE FROM " + quoted + " WHERE id = 30")
	sink.await("/healthz", 503, "sink is stuck")
	sink.await("/readyz", 503, "sink is stuck")
	if code, body := upstream.get("/healthz"); code != 200 {
		t.Errorf("the stages that only wait for the sink answer %d %s", code, body)
	}
	upstream.awaitMetric(1, "jetcdc_stage_failing", "sink")
	upstream.awaitMetric(1, "jetcdc_stage_bottleneck", "sink")
	tr.eventually("the lag showed the outage", func() bool { return upstream.metric("jetcdc_lag_seconds") >= 5 })
	tab.Await("#notices", "sink met an error")
	upstream.await("/api/status", 200, `"last-error"`)
	tr.start("status", "pipeline.yaml").expectExit(0).awaitOutput(rowMark)

	catalog.Intercept(nil)
	sink.await("/healthz", 200, "ok")
	upstream.awaitMetric(3, "jetcdc_sink_table_rows_total", table, "delete")
	tr.eventually("the lag fell", func() bool { return upstream.metric("jetcdc_lag_seconds") < 5 })
	tab.Await("#health", "running")
	writer.stop()
	tr.expectMirrored(name)
}
