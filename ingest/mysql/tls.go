package mysql

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/jetcdc/jetcdc/schema/option"
)

type tlsMode string

const (
	tlsDisabled  tlsMode = "DISABLED"
	tlsPreferred tlsMode = "PREFERRED"
	tlsRequired  tlsMode = "REQUIRED"
	tlsVerifyCA  tlsMode = "VERIFY_CA"
	tlsVerified  tlsMode = "VERIFY_IDENTITY"
)

// tlsOptions are the JDBC driver's properties.
type tlsOptions struct {
	mode                    tlsMode
	use, require, verify    bool
	authorities, credential keyStore

	roots        *x509.CertPool
	certificates []tls.Certificate
}

// keyStore is a file in one of Java's two formats, or PEM. As in Java, its content says which.
type keyStore struct{ url, password string }

const jdbc = "jdbc.properties."

func (o *tlsOptions) options() []option.Option {
	return append([]option.Option{
		option.Choice(&o.mode, jdbc+"sslMode", "", []tlsMode{tlsDisabled, tlsPreferred, tlsRequired, tlsVerifyCA, tlsVerified},
			"`DISABLED`, `PREFERRED`, `REQUIRED`, `VERIFY_CA` or `VERIFY_IDENTITY`. Without it, the next three choose, and else it is `PREFERRED`."),
		option.Bool(&o.use, jdbc+"useSSL", "true", "`false` is `DISABLED`."),
		option.Bool(&o.verify, jdbc+"verifyServerCertificate", "false", "`true` is `VERIFY_CA`."),
		option.Bool(&o.require, jdbc+"requireSSL", "false", "`true` is `REQUIRED`."),
		option.Text(&o.authorities.url, jdbc+"trustCertificateKeyStoreUrl", "", "A JKS, PKCS #12 or PEM file with the authorities to check the server against. The system's by default."),
		option.Text(&o.authorities.password, jdbc+"trustCertificateKeyStorePassword", "", "That file's password."),
		option.Text(&o.credential.url, jdbc+"clientCertificateKeyStoreUrl", "", "A JKS, PKCS #12 or PEM file with the client's certificate and key."),
		option.Text(&o.credential.password, jdbc+"clientCertificateKeyStorePassword", "", "That file's password."),
	}, option.Ignored(jdbc+"trustCertificateKeyStoreType", jdbc+"clientCertificateKeyStoreType", jdbc+"tlsVersions", jdbc+"enabledTLSProtocols")...)
}

// load settles the mode and reads the files.
func (o *tlsOptions) load() (err error) {
	switch {
	case o.mode != "":
	case !o.use:
		o.mode = tlsDisabled
	case o.verify:
		o.mode = tlsVerifyCA
	case o.require:
		o.mode = tlsRequired
	default:
		o.mode = tlsPreferred
	}
	const remedy = "cannot read the key store (%w); check the path, the password, and that it is JKS, PKCS #12 or PEM"
	if o.authorities.url != "" {
		if o.roots, err = o.authorities.roots(); err != nil {
			return &option.Error{Key: jdbc + "trustCertificateKeyStoreUrl", Err: fmt.Errorf(remedy, err)}
		}
	}
	if o.credential.url != "" {
		certificate, err := o.credential.certificate()
		if err != nil {
			return &option.Error{Key: jdbc + "clientCertificateKeyStoreUrl", Err: fmt.Errorf(remedy, err)}
		}
		o.certificates = []tls.Certificate{certificate}
	}
	return nil
}

// config checks the certificate only in the two strictest modes, as MySQL's own clients do.
func (o *tlsOptions) config(host string) *tls.Config {
	config := &tls.Config{ServerName: host, RootCAs: o.roots, Certificates: o.certificates, InsecureSkipVerify: o.mode != tlsVerified, MinVersion: tls.VersionTLS12}
	if o.mode == tlsVerifyCA {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			chain := x509.VerifyOptions{Roots: o.roots, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				chain.Intermediates.AddCert(certificate)
			}
			if _, err := state.PeerCertificates[0].Verify(chain); err != nil {
				return &tls.CertificateVerificationError{Err: err}
			}
			return nil
		}
	}
	return config
}

func (k keyStore) read() (data []byte, jks *keystore.KeyStore, err error) {
	data, err = os.ReadFile(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(k.url), "file:"), "//"))
	if bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) {
		jks = new(keystore.New(keystore.WithOrderedAliases()))
		err = jks.Load(bytes.NewReader(data), []byte(k.password))
	}
	return data, jks, err
}

func isPEM(data []byte) bool { return bytes.Contains(data, []byte("-----BEGIN ")) }

func (k keyStore) roots() (*x509.CertPool, error) {
	data, jks, err := k.read()
	pool := x509.NewCertPool()
	var certificates []*x509.Certificate
	switch {
	case err != nil:
	case jks != nil:
		var all []byte
		for _, alias := range jks.Aliases() {
			entry, _ := jks.GetTrustedCertificateEntry(alias) // fails for a key, which adds nothing
			all = append(all, entry.Certificate.Content...)
		}
		certificates, err = x509.ParseCertificates(all)
	case isPEM(data):
		pool.AppendCertsFromPEM(data)
	default:
		certificates, err = pkcs12.DecodeTrustStore(data, k.password)
	}
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	if err == nil && pool.Equal(x509.NewCertPool()) {
		err = errors.New("it holds no certificate")
	}
	return pool, err
}

func (k keyStore) certificate() (whole tls.Certificate, err error) {
	data, jks, err := k.read()
	switch {
	case err != nil:
		return whole, err
	case jks != nil:
		return jksCertificate(jks, k.password)
	case isPEM(data):
		return tls.X509KeyPair(data, data)
	}
	key, own, issuers, err := pkcs12.DecodeChain(data, k.password)
	if err != nil {
		return whole, err
	}
	whole.PrivateKey = key
	for _, certificate := range append([]*x509.Certificate{own}, issuers...) {
		whole.Certificate = append(whole.Certificate, certificate.Raw)
	}
	return whole, nil
}

func jksCertificate(jks *keystore.KeyStore, password string) (whole tls.Certificate, err error) {
	for _, alias := range jks.Aliases() {
		if !jks.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := jks.GetPrivateKeyEntry(alias, []byte(password))
		if err != nil {
			return whole, err
		}
		for _, certificate := range entry.CertificateChain {
			whole.Certificate = append(whole.Certificate, certificate.Content)
		}
		whole.PrivateKey, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
		return whole, err
	}
	return whole, errors.New("it holds no private key")
}
