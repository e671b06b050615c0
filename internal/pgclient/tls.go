package pgclient

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/jetcdc/jetcdc/internal/keystore"
	"github.com/jetcdc/jetcdc/internal/option"
)

// Mode is libpq's sslmode.
type Mode string

// The modes.
const (
	Disable    Mode = "disable"
	Allow      Mode = "allow"
	Prefer     Mode = "prefer"
	Require    Mode = "require"
	VerifyCA   Mode = "verify-ca"
	VerifyFull Mode = "verify-full"
)

// TLS is how connections are secured.
type TLS struct {
	Mode Mode
	// Authorities is the path of the certificates to check the server against.
	Authorities string
	// ModeKey and AuthoritiesKey are the options that set those two, for messages.
	ModeKey, AuthoritiesKey string

	isAskedFor                          bool
	certificatePath, keyPath, keySecret string
	roots                               *x509.CertPool
	certificates                        []tls.Certificate
}

const jdbc = "jdbc.properties."

// Options declares the properties that pgJDBC has for TLS.
func (t *TLS) Options() []option.Option {
	t.ModeKey = jdbc + "sslmode"
	t.AuthoritiesKey = jdbc + "sslrootcert"
	return []option.Option{
		option.Choice(&t.Mode, t.ModeKey, "", []Mode{Disable, Allow, Prefer, Require, VerifyCA, VerifyFull},
			"`disable`, `allow`, `prefer`, `require`, `verify-ca` or `verify-full`. `prefer` by default."),
		option.Bool(&t.isAskedFor, jdbc+"ssl", "false", "`true` makes `verify-full` the default."),
		option.Text(&t.Authorities, t.AuthoritiesKey, "", "A PEM file with the authorities to check the server against. The system's by default."),
		option.Text(&t.certificatePath, jdbc+"sslcert", "", "A PEM file with the client's certificate."),
		option.Text(&t.keyPath, jdbc+"sslkey", "", "The client's key, as PEM or PKCS #8, or its key and certificate as PKCS #12."),
		option.Text(&t.keySecret, jdbc+"sslpassword", "", "That file's password."),
	}
}

func (t *TLS) load() (err error) {
	switch {
	case t.Mode != "":
	case t.isAskedFor:
		t.Mode = VerifyFull
	default:
		t.Mode = Prefer
	}
	if t.Authorities != "" {
		if t.roots, err = (keystore.Store{Location: t.Authorities}).Roots(); err != nil {
			return &option.Error{Key: t.AuthoritiesKey, Err: fmt.Errorf("cannot read the certificates (%w); check the path, and that the file is PEM", err)}
		}
	}
	if t.keyPath == "" && t.certificatePath == "" {
		return nil
	}
	certificate, err := t.readCertificate()
	if err != nil {
		return &option.Error{Key: jdbc + "sslkey", Err: fmt.Errorf("cannot read the client's key and certificate (%w); check it, sslcert and sslpassword", err)}
	}
	t.certificates = []tls.Certificate{certificate}
	return nil
}

func (t *TLS) readCertificate() (tls.Certificate, error) {
	if t.certificatePath == "" {
		return keystore.Store{Location: t.keyPath, Password: t.keySecret}.Certificate()
	}
	certificate, certificateErr := os.ReadFile(t.certificatePath)
	key, keyErr := os.ReadFile(t.keyPath)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	// pgJDBC wants the key in DER, so that is what its users have.
	if !bytes.Contains(key, []byte("-----BEGIN ")) {
		block := &pem.Block{Type: "PRIVATE KEY", Bytes: key}
		if t.keySecret != "" {
			block.Type = "ENCRYPTED PRIVATE KEY"
		}
		key = pem.EncodeToMemory(block)
	}
	return keystore.Store{Inline: string(certificate) + "\n" + string(key), Password: t.keySecret}.Certificate()
}

func (t *TLS) isRequired() bool {
	return t.Mode == Require || t.Mode == VerifyCA || t.Mode == VerifyFull
}

// attempts returns the ways to connect, in their order, with nil for plain TCP. As in libpq, require checks the
// certificate if it is given authorities.
func (t *TLS) attempts(host string) []*tls.Config {
	config := &tls.Config{ServerName: host, RootCAs: t.roots, Certificates: t.certificates, InsecureSkipVerify: t.Mode != VerifyFull, MinVersion: tls.VersionTLS12}
	if t.Mode == VerifyCA || t.Mode == Require && t.roots != nil {
		config.VerifyConnection = keystore.VerifyChain(t.roots)
	}
	switch t.Mode {
	case Disable:
		return []*tls.Config{nil}
	case Allow:
		return []*tls.Config{nil, config}
	case Prefer:
		return []*tls.Config{config, nil}
	default:
		return []*tls.Config{config}
	}
}
