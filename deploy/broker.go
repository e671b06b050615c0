package deploy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"github.com/nats-io/nats.go"

	"github.com/jetcdc/jetcdc/stages/stream"
)

// Broker says where a pipeline's state is: on a NATS server, or else in a data folder.
type Broker struct {
	DataDir string

	URL                    string
	User, Password, Token  string
	Credentials, NKey      string
	TLSCert, TLSKey, TLSCA string
}

// sinkFolder is where a pipeline's sink keeps what it can make again.
func (b *Broker) sinkFolder(pipeline string) string {
	root := b.DataDir
	if b.URL != "" {
		cache, _ := os.UserCacheDir() // empty for a user without a home
		root = filepath.Join(cmp.Or(cache, os.TempDir()), "jetcdc")
	}
	return filepath.Join(root, "sink", fmt.Sprintf("%.8x", sha256.Sum256([]byte(pipeline))))
}

// attachment is a connection to the server that has the state.
type attachment struct {
	conn *nats.Conn
	// embedded is the server, if it runs in this process.
	embedded *embeddedServer
}

func (a *attachment) close() {
	a.conn.Close()
	if a.embedded != nil {
		a.embedded.stop()
	}
}

// own connects in order to change state. On a data folder, that excludes every other process.
func (b *Broker) own(ctx context.Context) (*attachment, error) {
	if b.URL != "" {
		return b.connectRemote()
	}
	return startEmbedded(ctx, b.DataDir, lockPatience)
}

// visit connects in order to read. On a data folder it joins the process that has it, if there is one. It fails with
// stream.ErrNeverRan rather than create the folder.
func (b *Broker) visit(ctx context.Context) (*attachment, error) {
	if b.URL != "" {
		return b.connectRemote()
	}
	if _, missing := os.Stat(b.DataDir); missing != nil {
		return nil, stream.ErrNeverRan
	}
	for {
		attached, err := startEmbedded(ctx, b.DataDir, 0)
		if !errors.Is(err, errFolderInUse) {
			return attached, err
		}
		if attached, err = joinEmbedded(b.DataDir); err == nil {
			return attached, nil
		}
		// The other process is starting or stopping.
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// join is visit without a server of its own. It fails with stream.ErrNeverRan while no process has the folder.
func (b *Broker) join(ctx context.Context) (*attachment, error) {
	if b.URL != "" {
		return b.connectRemote()
	}
	lock, err := lockFolder(ctx, b.DataDir, 0)
	if err == nil {
		return nil, errors.Join(stream.ErrNeverRan, lock.Unlock())
	}
	if errors.Is(err, errFolderInUse) {
		if attached, err := joinEmbedded(b.DataDir); err == nil {
			return attached, nil
		}
	}
	return nil, stream.ErrNeverRan
}

var userInURL = regexp.MustCompile(`[^/]*@`)

func (b *Broker) connectRemote() (*attachment, error) {
	options := []nats.Option{
		nats.Name("jetcdc"), nats.MaxReconnects(-1), nats.UserInfo(b.User, b.Password), nats.Token(b.Token),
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
		return nil, errors.New("--nats is not a URL; write nats://host:port, and percent-encode special characters in a password")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s (%w); check --nats and the credentials", userInURL.ReplaceAllString(b.URL, ""), err)
	}
	return &attachment{conn: conn}, nil
}
