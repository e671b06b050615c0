// Package web is what jetcdc run --http serves: the status page, the metrics and the probes.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jetcdc/jetcdc/deploy/status"
)

// Source is the pipeline that is shown. Its errors may quote anything, so they reach only the log.
type Source interface {
	// Here is local and never blocks.
	Here() status.Process
	// Status asks NATS, so it may fail or be slow. The result is not changed.
	Status(ctx context.Context) (*status.Status, error)
	// History takes the name of a status.Table, and gives its oldest revision first.
	History(ctx context.Context, table string) ([]status.Revision, error)
}

// Listen opens the address of --http. Without a host, that is on 127.0.0.1.
func Listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = "", address
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, fmt.Errorf("--http: %q is not an address; write a port, as in 8080, or a host and a port, as in 0.0.0.0:8080", address)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("--http: %w; choose a free port and an address of this machine", err)
	}
	return listener, nil
}

// Serve answers until the context ends, then closes the listener and returns nil. The probes fail once a stage of
// this process has been stalled for longer than stuckAfter.
func Serve(ctx context.Context, listener net.Listener, source Source, stuckAfter time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch := &watcher{source: source, life: ctx}
	go watch.sample()

	mux := http.NewServeMux()
	probes{source: source, stuckAfter: stuckAfter}.register(mux)
	page{watch}.register(mux)
	mux.Handle("GET /metrics", metricsHandler(watch))
	address, _ := netip.ParseAddrPort(listener.Addr().String())
	server := &http.Server{
		Handler: guard(mux, address.Addr().IsLoopback()), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("--http: %w", err)
	}
	return nil
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func guard(next http.Handler, loopback bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if loopback && inDNS(r.Host) {
			http.Error(w, "jetcdc listens on loopback, where it answers only to localhost or an IP address; have a proxy send one of those as Host", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// inDNS says that a host is a name which its owner could point at 127.0.0.1, to read the page from a site of theirs.
func inDNS(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return name != "" && net.ParseIP(name) == nil && !strings.EqualFold(name, "localhost")
}
