package rig

import (
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	_ "modernc.org/sqlite" // the catalog's driver
)

// RESTCatalog is Iceberg's REST protocol in front of a local warehouse, whose commits are atomic. Reader.Iceberg
// reads that warehouse behind the front's back.
type RESTCatalog struct {
	*Front
	db     *sql.DB
	tables *sqlcatalog.Catalog
}

// StartRESTCatalog serves the SQLite catalog of a folder, and makes both if need be.
func StartRESTCatalog(warehouse string) (c *RESTCatalog, err error) {
	if err := os.MkdirAll(warehouse, 0o755); err != nil {
		return nil, err
	}
	c = &RESTCatalog{}
	if c.db, err = sql.Open("sqlite", "file:"+filepath.Join(warehouse, "catalog.db")+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_txlock=immediate"); err != nil {
		return nil, err
	}
	if c.tables, err = sqlcatalog.NewCatalog("default", c.db, sqlcatalog.SQLite, iceberg.Properties{"warehouse": "file://" + warehouse}); err != nil {
		return nil, errors.Join(err, c.db.Close())
	}
	routes := http.NewServeMux()
	for pattern, serve := range map[string]func(*http.Request) (object, error){
		"GET /v1/config":                                  func(*http.Request) (object, error) { return object{"defaults": object{}, "overrides": object{}}, nil },
		"GET /v1/namespaces":                              c.listNamespaces,
		"GET /v1/namespaces/{namespace}/tables":           c.listTables,
		"POST /v1/namespaces":                             c.createNamespace,
		"GET /v1/namespaces/{namespace}":                  c.loadNamespace,
		"POST /v1/namespaces/{namespace}/tables":          c.createTable,
		"GET /v1/namespaces/{namespace}/tables/{name}":    c.loadTable,
		"POST /v1/namespaces/{namespace}/tables/{name}":   c.commitTable,
		"DELETE /v1/namespaces/{namespace}/tables/{name}": func(r *http.Request) (object, error) { return object{}, c.tables.DropTable(r.Context(), tableIn(r)) },
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if answer, err := serve(r); err != nil {
				Refuse(w, statusFor(err), err.Error())
			} else {
				_ = json.NewEncoder(w).Encode(answer)
			}
		})
	}
	if c.Front, err = StartFront(routes); err != nil {
		return nil, errors.Join(err, c.db.Close())
	}
	return c, nil
}

// Stop ends the server, and leaves the warehouse.
func (c *RESTCatalog) Stop() error { return errors.Join(c.Down(), c.db.Close()) }

var tablePath = regexp.MustCompile(`/namespaces/[^/]+/tables/[^/]+$`)

// IsCommit reports whether a request to a REST catalog is a commit.
func IsCommit(r *http.Request) bool {
	return r.Method == http.MethodPost && tablePath.MatchString(r.URL.EscapedPath())
}

// Refuse answers with an error in the form of a REST catalog's.
func Refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{"error": object{"message": message, "type": strings.ReplaceAll(http.StatusText(status), " ", "") + "Exception", "code": status}})
}

// object is a JSON object.
type object map[string]any

func statusFor(err error) int {
	switch {
	case errors.Is(err, catalog.ErrNoSuchTable), errors.Is(err, catalog.ErrNoSuchNamespace):
		return http.StatusNotFound
	case errors.Is(err, catalog.ErrTableAlreadyExists), errors.Is(err, catalog.ErrNamespaceAlreadyExists), errors.Is(err, table.ErrCommitFailed),
		strings.Contains(err.Error(), "requirement failed"):
		return http.StatusConflict
	default:
		return http.StatusBadRequest
	}
}

func namespaceIn(r *http.Request) table.Identifier {
	return strings.Split(r.PathValue("namespace"), "\x1f")
}

func tableIn(r *http.Request) table.Identifier { return append(namespaceIn(r), r.PathValue("name")) }

func (c *RESTCatalog) createNamespace(r *http.Request) (object, error) {
	var wanted struct {
		Namespace  table.Identifier
		Properties iceberg.Properties
	}
	if err := json.NewDecoder(r.Body).Decode(&wanted); err != nil {
		return nil, err
	}
	return object{"namespace": wanted.Namespace}, c.tables.CreateNamespace(r.Context(), wanted.Namespace, wanted.Properties)
}

func (c *RESTCatalog) listNamespaces(r *http.Request) (object, error) {
	var parent table.Identifier
	if text := r.URL.Query().Get("parent"); text != "" {
		parent = strings.Split(text, "\x1f")
	}
	found, err := c.tables.ListNamespaces(r.Context(), parent)
	return object{"namespaces": found}, err
}

func (c *RESTCatalog) listTables(r *http.Request) (object, error) {
	found := []object{}
	for id, err := range c.tables.ListTables(r.Context(), namespaceIn(r)) {
		if err != nil {
			return nil, err
		}
		found = append(found, object{"namespace": id[:len(id)-1], "name": id[len(id)-1]})
	}
	return object{"identifiers": found}, nil
}

func (c *RESTCatalog) loadNamespace(r *http.Request) (object, error) {
	properties, err := c.tables.LoadNamespaceProperties(r.Context(), namespaceIn(r))
	return object{"namespace": namespaceIn(r), "properties": properties}, err
}

func (c *RESTCatalog) createTable(r *http.Request) (object, error) {
	var wanted struct {
		Name, Location string
		Schema         *iceberg.Schema
		Spec           *iceberg.PartitionSpec `json:"partition-spec"`
		Properties     iceberg.Properties
	}
	if err := json.NewDecoder(r.Body).Decode(&wanted); err != nil {
		return nil, err
	}
	return described(c.tables.CreateTable(r.Context(), append(namespaceIn(r), wanted.Name), wanted.Schema,
		catalog.WithLocation(wanted.Location), catalog.WithPartitionSpec(wanted.Spec), catalog.WithProperties(wanted.Properties)))
}

func (c *RESTCatalog) loadTable(r *http.Request) (object, error) {
	return described(c.tables.LoadTable(r.Context(), tableIn(r)))
}

func described(found *table.Table, err error) (object, error) {
	if err != nil {
		return nil, err
	}
	return object{"metadata-location": found.MetadataLocation(), "metadata": found.Metadata()}, nil
}

func (c *RESTCatalog) commitTable(r *http.Request) (object, error) {
	var commit struct {
		Requirements table.Requirements
		Updates      table.Updates
	}
	if err := json.NewDecoder(r.Body).Decode(&commit); err != nil {
		return nil, err
	}
	metadata, location, err := c.tables.CommitTable(r.Context(), tableIn(r), commit.Requirements, commit.Updates)
	return object{"metadata-location": location, "metadata": metadata}, err
}
