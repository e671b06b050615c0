// Package broker connects to the NATS server that has a pipeline's state, or starts one on a data folder.
package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetcdc/jetcdc/internal/retry"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Broker says where a pipeline's state is: on a NATS server, or else in a data folder.
type Broker struct {
	DataDir string

	URL                    string
	User, Password, Token  string
	Credentials, NKey      string
	TLSCert, TLSKey, TLSCA string
	// Replicas is how many nodes keep each stream. With 0, that is three on a cluster.
	Replicas int
}

// SinkFolder is where a pipeline's sink keeps what it can make again.
func (b *Broker) SinkFolder(pipeline string) string { return b.localFolder("sink", pipeline) }

// SourceFolder is the same for its source.
func (b *Broker) SourceFolder(pipeline string) string { return b.localFolder("source", pipeline) }

func (b *Broker) localFolder(owner, pipeline string) string {
	root := b.DataDir
	if b.URL != "" {
		cache, _ := os.UserCacheDir() // empty for a user without a home
		root = filepath.Join(cmp.Or(cache, os.TempDir()), "jetcdc")
	}
	return filepath.Join(root, owner, fmt.Sprintf("%.8x", sha256.Sum256([]byte(pipeline))))
}

// IsUnusedFolder reports whether the state would lie in a data folder on which no server has ever run.
func (b *Broker) IsUnusedFolder() bool {
	_, err := os.Stat(filepath.Join(b.DataDir, lockFile))
	return b.URL == "" && errors.Is(err, fs.ErrNotExist)
}

// Connect connects in order to change state. On a data folder, that excludes every other process.
func (b *Broker) Connect(ctx context.Context) (*Connection, error) {
	if b.URL != "" {
		return b.connectRemote()
	}
	return startEmbedded(ctx, b.DataDir, lockTimeout)
}

// Await is Connect for a server that may not be up yet.
func (b *Broker) Await(ctx context.Context) (*Connection, error) {
	for logged := (time.Time{}); ; {
		connection, err := b.Connect(ctx)
		if !errors.Is(err, errUnreachable) {
			return connection, err
		}
		if time.Since(logged) > 10*time.Second {
			logged = time.Now()
			slog.Warn("waiting for NATS", "cause", err)
		}
		if err := retry.Sleep(ctx, reconnectWait); err != nil {
			return nil, err
		}
	}
}

// ConnectReadOnly connects in order to read. On a data folder it joins the process that has it, if there is one. It fails with
// stream.ErrNeverRan rather than create the folder.
func (b *Broker) ConnectReadOnly(ctx context.Context) (*Connection, error) {
	if b.URL != "" {
		return b.connectRemote()
	}
	if _, missing := os.Stat(b.DataDir); missing != nil {
		return nil, stream.ErrNeverRan
	}
	for {
		connection, err := startEmbedded(ctx, b.DataDir, 0)
		if !errors.Is(err, errFolderInUse) {
			return connection, err
		}
		if connection, err = joinEmbedded(b.DataDir); err == nil {
			return connection, nil
		}
		// The other process is starting or stopping.
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// Join is ConnectReadOnly without a server of its own. It fails with stream.ErrNeverRan while no process has the folder.
func (b *Broker) Join(ctx context.Context) (*Connection, error) {
	if b.URL != "" {
		return b.connectRemote()
	}
	lock, err := lockFolder(ctx, b.DataDir, 0)
	if err == nil {
		return nil, errors.Join(stream.ErrNeverRan, lock.Unlock())
	}
	if errors.Is(err, errFolderInUse) {
		if connection, err := joinEmbedded(b.DataDir); err == nil {
			return connection, nil
		}
	}
	return nil, stream.ErrNeverRan
}

var (
	userInURL      = regexp.MustCompile(`[^/]*@`)
	errUnreachable = errors.New("see that the server is running")
	// cutUser finds a character that ends the host early, so that a part of a secret would be taken for the host.
	cutUser   = regexp.MustCompile(`[/?#][^,]*@`)
	errNotURL = errors.New("--nats is not a URL; write nats://host:port, and percent-encode special characters in a password")
)

const reconnectWait = 250 * time.Millisecond

// isUnreachable tells a server that is down or starting from one that refuses this client.
func isUnreachable(err error) bool {
	failure, _ := errors.AsType[*net.OpError](err)
	networkFailed := failure != nil && (failure.Op == "dial" || failure.Op == "read" || failure.Timeout())
	return networkFailed || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF)
}

func (b *Broker) connectRemote() (*Connection, error) {
	if cutUser.MatchString(strings.ReplaceAll(b.URL, "://", "")) {
		return nil, errNotURL
	}
	options := []nats.Option{
		nats.Name("jetcdc"), nats.MaxReconnects(-1), nats.UserInfo(b.User, b.Password), nats.Token(b.Token),
		// The client's own settings would take minutes to leave a node that hangs.
		nats.ReconnectWait(reconnectWait), nats.PingInterval(3 * time.Second), nats.MaxPingsOutstanding(2),
		// What is sent while the connection is down fails at once, and does not arrive late.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("NATS reports an error", "cause", err) }),
	}
	if b.Credentials != "" {
		options = append(options, nats.UserCredentials(b.Credentials))
	}
	if b.NKey != "" {
		seed, err := nats.NkeyOptionFromSeed(b.NKey)
		if err != nil {
			return nil, fmt.Errorf("--nkey: %w", err)
		}
		options = append(options, seed)
	}
	if b.TLSCert != "" {
		options = append(options, nats.ClientCert(b.TLSCert, b.TLSKey))
	}
	if b.TLSCA != "" {
		options = append(options, nats.RootCAs(b.TLSCA))
	}
	conn, err := nats.Connect(b.URL, options...)
	if unparsed := (*url.Error)(nil); errors.As(err, &unparsed) {
		return nil, errNotURL
	}
	if address := userInURL.ReplaceAllString(b.URL, ""); isUnreachable(err) {
		return nil, fmt.Errorf("cannot connect to NATS at %s (%w); check --nats, and %w", address, err, errUnreachable)
	} else if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s (%w); check --nats and the credentials", address, err)
	}
	return &Connection{Conn: conn}, nil
}
