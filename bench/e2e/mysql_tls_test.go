package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type credential struct {
	key         *rsa.PrivateKey
	certificate *x509.Certificate
}

// issue makes an authority if there is no issuer.
func issue(name string, issuer *credential) *credential {
	c := &credential{key: sure(rsa.GenerateKey(rand.Reader, 2048)), certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = c
	}
	c.certificate = sure(x509.ParseCertificate(sure(x509.CreateCertificate(rand.Reader, c.certificate, issuer.certificate, &c.key.PublicKey, issuer.key))))
	return c
}

func (c *credential) certificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.certificate.Raw})
}

func (c *credential) wholePEM() []byte {
	return append(c.certificatePEM(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: sure(x509.MarshalPKCS8PrivateKey(c.key))})...)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	folder, password := t.TempDir(), []byte(rig.Password)
	authority := issue("authority", nil)
	server, client := issue("localhost", authority), issue("client", authority)
	var jksFile bytes.Buffer
	jks := keystore.New()
	for _, err := range []error{
		jks.SetTrustedCertificateEntry("authority", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X509", Content: authority.certificate.Raw}}),
		jks.SetPrivateKeyEntry("client", keystore.PrivateKeyEntry{
			PrivateKey: sure(x509.MarshalPKCS8PrivateKey(client.key)), CertificateChain: []keystore.Certificate{{Type: "X509", Content: client.certificate.Raw}},
		}, password),
		jks.Store(&jksFile, password),
	} {
		sure(0, err)
	}
	for name, content := range map[string][]byte{
		"server.pem": server.wholePEM(), "stranger.pem": issue("stranger", nil).certificatePEM(),
		"trust.pem": authority.certificatePEM(), "client.pem": client.wholePEM(), "trust.jks": jksFile.Bytes(), "client.jks": jksFile.Bytes(),
		"trust.p12":  sure(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{authority.certificate}, rig.Password)),
		"client.p12": sure(pkcs12.Modern.Encode(client.key, client.certificate, nil, rig.Password)),
	} {
		sure(0, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	tr := newTrialWithServer(t, "--ssl-ca="+folder+"/trust.pem", "--ssl-cert="+folder+"/server.pem", "--ssl-key="+folder+"/server.pem")
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT)")
	use := func(trust, own string, options ...string) {
		for key, file := range map[string]string{"trust": trust, "client": own} {
			if file != "" {
				options = append(options, "jdbc.properties."+key+"CertificateKeyStoreUrl: file://"+folder+"/"+file, "jdbc.properties."+key+"CertificateKeyStorePassword: "+rig.Password)
			}
		}
		tr.pipeline(settings{source: options})
	}
	works := func() {
		t.Helper()
		tr.sql("INSERT INTO t VALUES ()", "FLUSH PRIVILEGES") // which empties caching_sha2_password's cache
		tr.catchUp()
		tr.expectMirrored("t")
	}
	use("", "", "jdbc.properties.useSSL: false")
	works()

	tr.sql("ALTER USER " + rig.User + " REQUIRE X509")
	use("", "", "jdbc.properties.sslMode: required")
	tr.expectStop("refused the user", "client certificate")
	for _, format := range []string{"pem", "jks", "p12"} {
		use("trust."+format, "client."+format, "jdbc.properties.sslMode: VERIFY_CA")
		works()
	}
	use("trust.pem", "client.pem", "jdbc.properties.sslMode: VERIFY_IDENTITY", "hostname: localhost")
	works()
	use("trust.pem", "client.pem", "jdbc.properties.sslMode: VERIFY_IDENTITY")
	tr.expectStop("cannot validate certificate for 127.0.0.1", "sslMode")
	use("stranger.pem", "client.pem", "jdbc.properties.verifyServerCertificate: true")
	tr.expectStop("unknown authority", "sslMode")
	use("", "absent.p12")
	tr.run().expectExit(2).expectLastLine("clientCertificateKeyStoreUrl", "no such file")
}

func TestAServerWithoutTLS(t *testing.T) {
	t.Parallel()
	flags := []string{"--tls-version="}
	if onMariaDB() {
		flags = nil
	}
	tr := newTrialWithServer(t, flags...)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	tr.pipeline(settings{source: []string{"jdbc.properties.sslMode: REQUIRED"}})
	tr.expectStop("does not support TLS")
	tr.pipeline(settings{})
	tr.catchUp()
	tr.expectMirrored("t")
}
