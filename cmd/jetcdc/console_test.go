package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
)

// copyOn reports a copy of 100 rows a second, in a bubble whose clock is not the machine's.
func copyOn(t *testing.T, width int) string {
	var out bytes.Buffer
	synctest.Test(t, func(*testing.T) {
		c := &console{out: &out, width: width}
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(c, nil)))
		c.showProgress(ingest.Progress{Total: 4000})
		time.Sleep(10 * time.Second)
		c.showProgress(ingest.Progress{Rows: 1000, Total: 4000})
		_, _ = fmt.Fprintln(c, "a log line")
		c.showProgress(ingest.Progress{Rows: 4000, Total: 4000, Done: true})
	})
	return out.String()
}

func TestATerminalKeepsTheBarBelowTheLog(t *testing.T) {
	const bar = "[██░░░░░░] 1,000 rows  100 rows/s  30s left"
	if got, want := copyOn(t, 44), eraseLine+bar+eraseLine+"a log line\n"+bar+eraseLine; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestElsewhereProgressIsALogLine(t *testing.T) {
	got := copyOn(t, 0)
	if !strings.Contains(got, "rows=1000 estimated-total=4000 rows-per-second=100 time-left=30s\n") || strings.ContainsAny(got, "\r\x1b") {
		t.Errorf("got %q", got)
	}
}
