package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go/catalog/rest"

	"github.com/jetcdc/jetcdc/internal/remote"
)

func (p *Plan) planREST() (err error) {
	if err := p.require("uri"); err != nil {
		return err
	}
	if p.properties["uri"], err = remote.ParseAddress(p.properties["uri"]); err != nil {
		return fault("uri", "%w", err)
	}
	if !p.isDLF() {
		p.planDelegation()
	} else if err := p.planDLF(); err != nil {
		return err
	}
	if p.properties["rest.sigv4-enabled"] == "true" {
		p.setDefault("rest.auth.type", "sigv4")
	}
	bearer := p.properties["token"]+p.properties["credential"] != ""
	switch auth := p.properties["rest.auth.type"]; {
	case bearer && (auth == "sigv4" || auth == "none"):
		return fault("rest.auth.type", "it is %s, so the token or credential would not be sent; remove one of them", auth)
	case !bearer && auth == "oauth2":
		return fault("credential", "OAuth2 needs a credential or a token; add one")
	}
	p.Identity = strings.TrimSpace("rest " + strings.TrimRight(p.properties["warehouse"], "/"))
	return nil
}

func (p *Plan) openREST(ctx context.Context) (backend, error) {
	given, connections := p.properties, remote.Dialer(p.config.timeout)
	transport := &restTransport{next: connections.Transport()}
	opened := backend{diagnose: diagnoseREST}
	// The rest is for the storage. The library would act on these a second time.
	others := maps.Clone(given)
	for _, name := range []string{"uri", "token", "credential", "rest.sigv4-enabled"} {
		delete(others, name)
	}
	options := []rest.Option{
		rest.WithCustomTransport(transport), rest.WithAdditionalProps(others), rest.WithWarehouseLocation(given["warehouse"]), rest.WithPrefix(given["prefix"]),
	}
	switch {
	case given["rest.auth.type"] == "sigv4":
		var err error
		if transport.signer, err = newSigner(given, connections); err != nil {
			return opened, err
		}
		// A server's settings may turn the library's signer on as well, which must not look for other credentials.
		options = append(options, rest.WithAwsConfig(transport.signer.config))
	case given["credential"] != "":
		transport.tokens = newTokens(given, connections)
		options = append(options, rest.WithAuthManager(transport.tokens))
	case given["token"] != "":
		options = append(options, rest.WithOAuthToken(given["token"]))
	}
	catalog, err := rest.NewCatalog(ctx, "rest", given["uri"], options...)
	if err != nil {
		if errors.Is(err, rest.ErrRESTError) && !isRefusal(err) {
			err = remote.WithRemedy(err, "check uri and warehouse")
		}
		return opened, err
	}
	transport.opened.Store(true)
	opened.Catalog = catalog
	opened.close = catalog.Close
	return opened, nil
}

func isRefusal(err error) bool {
	return errors.Is(err, rest.ErrUnauthorized) || errors.Is(err, rest.ErrForbidden) || errors.Is(err, rest.ErrAuthorizationExpired)
}

// restTransport signs requests, and turns answers that the library would misjudge into errors.
type restTransport struct {
	next http.RoundTripper
	// tokens is nil without OAuth2, and signer without SigV4.
	tokens *tokens
	signer *signer
	opened atomic.Bool
}

const statusTokenExpired = 419

func (t *restTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	dropEmptyHeaders(request)
	if t.signer != nil {
		if err := t.signer.sign(request, time.Now()); err != nil {
			return nil, err
		}
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// An answer that breaks off must fail here, where its cause is kept.
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	status, isJSON := response.StatusCode, len(body) == 0 || json.Valid(body)
	token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	for _, secret := range []string{token, request.Header.Get("X-Amz-Security-Token")} {
		if status >= http.StatusBadRequest && secret != "" {
			body = bytes.ReplaceAll(body, []byte(secret), []byte("***"))
		}
	}
	expired := status == http.StatusUnauthorized || status == statusTokenExpired
	switch {
	case remote.IsTransientStatus(status):
		return nil, remote.Transient(fmt.Errorf("%s%s", response.Status, messageIn(body)))
	case t.tokens != nil && t.tokens.noteAnswer(token, !expired):
		return nil, remote.Transient(errors.New("the token is no longer accepted"))
	case t.signer != nil && t.signer.noteAnswer(response):
		return nil, remote.Transient(errors.New("the AWS credentials have expired"))
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest:
		return nil, fmt.Errorf("%s; set uri to the address that it leads to", response.Status)
	case !isJSON && (expired || status == http.StatusForbidden):
		return nil, fmt.Errorf("%w (%s)", rest.ErrForbidden, response.Status)
	case !isJSON && t.opened.Load() && status == http.StatusNotFound:
		// A proxy's page, which the library would take to mean that the table is gone.
		return nil, remote.Transient(fmt.Errorf("%s, and not from an Iceberg catalog", response.Status))
	case !isJSON:
		return nil, fmt.Errorf("the answer (%s) is not an Iceberg catalog's; check uri", response.Status)
	}
	if !t.opened.Load() {
		// The library would obey a server that prefers to send only some snapshots, and the files of the others
		// would then look dead.
		body = bytes.ReplaceAll(body, []byte(`"snapshot-loading-mode"`), []byte(`"ignored.snapshot-loading-mode"`))
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	response.ContentLength = int64(len(body))
	return response, nil
}

func messageIn(body []byte) string {
	var answer struct{ Error struct{ Message string } }
	if json.Unmarshal(body, &answer) != nil || answer.Error.Message == "" {
		return ""
	}
	return ": " + answer.Error.Message
}

// cannotVend matches the words of Polaris and of Gravitino.
var cannotVend = regexp.MustCompile(`Credential vending was requested|No credential provider found`)

func diagnoseREST(err error) error {
	switch {
	case isRefusal(err):
		return remote.Permanent(fmt.Errorf("the catalog denies access: %w; check its credentials, and their rights", err))
	case cannotVend.MatchString(err.Error()):
		return remote.Permanent(fmt.Errorf("%w; give s3.access-key-id and s3.secret-access-key, or set %s to '' to use AWS's variables, profiles and roles",
			err, PropertyPrefix+headerPrefix+delegationHeader))
	default:
		return err
	}
}
