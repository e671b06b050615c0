package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// glueService stands in for AWS Glue. It checks signatures and versions, and loses the answer to every third update.
type glueService struct {
	mutex     sync.Mutex
	databases map[string]bool
	tables    map[string]*glueTable
	updates   int
}

type glueTable struct {
	Name, DatabaseName, TableType, VersionId string //nolint:revive // Glue's spelling
	Parameters                               map[string]string
}

func (g *glueService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, status := `{"__type": "InvalidSignatureException"}`, http.StatusBadRequest
	if (rig.Signer{AccessKey: "glue-key", Secret: "glue-secret", Region: "eu-north-1", Service: "glue"}).Check(r) == nil {
		answer, status = g.serve(r)
	}
	w.WriteHeader(status)
	_, _ = fmt.Fprint(w, answer)
}

func (g *glueService) serve(r *http.Request) (answer string, status int) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	refusal := func(kind string) (string, int) { return `{"__type": "` + kind + `Exception"}`, http.StatusBadRequest }
	var in struct {
		glueTable
		DatabaseInput, TableInput glueTable
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil {
		return refusal("InvalidInput")
	}
	id := in.DatabaseName + "." + in.Name + in.TableInput.Name
	stored := g.tables[id]
	in.TableInput.DatabaseName = in.DatabaseName
	switch action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."); {
	case action == "CreateDatabase":
		g.databases[in.DatabaseInput.Name] = true
	case action == "GetDatabase" && g.databases[in.Name]:
		return fmt.Sprintf(`{"Database": {"Name": %q}}`, in.Name), http.StatusOK
	case action == "CreateTable" && stored != nil:
		return refusal("AlreadyExists")
	case action == "CreateTable" && g.databases[in.DatabaseName]:
		in.TableInput.VersionId, g.tables[id] = "0", &in.TableInput
	case stored == nil:
		return refusal("EntityNotFound")
	case action == "GetTable":
		text, _ := json.Marshal(stored)
		return `{"Table": ` + string(text) + `}`, http.StatusOK
	case action == "DeleteTable":
		delete(g.tables, id)
	case action == "UpdateTable" && in.VersionId == stored.VersionId:
		g.updates++
		if in.TableInput.VersionId, g.tables[id] = strconv.Itoa(g.updates), &in.TableInput; g.updates%3 == 0 {
			return `{"__type": "InternalServiceException"}`, http.StatusInternalServerError
		}
	default:
		return refusal("ConcurrentModification")
	}
	return "{}", http.StatusOK
}

// testGlue takes the properties of a store.
func testGlue(tr *trial, store, reading properties) {
	glue := &glueService{databases: map[string]bool{}, tables: map[string]*glueTable{}}
	given := store.with(properties{
		"catalog-impl": "org.apache.iceberg.aws.glue.GlueCatalog", "io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "warehouse": "s3://" + rig.PlainBucket + "/glue",
		"client.region": "eu-north-1", "glue.endpoint": tr.startFront(glue).URL, "glue.access-key-id": "glue-key", "glue.secret-access-key": "wrong-secret",
	})
	tr.sql("CREATE TABLE first (id INT)")
	tr.useCatalog(given)
	tr.expectStop("InvalidSignatureException", "check the AWS credentials").expectSecret("wrong-secret")
	tr.useCatalog(given.with(properties{"glue.secret-access-key": "glue-secret"}))
	tr.exercise(func(name string) (*rig.Table, error) {
		glue.mutex.Lock()
		defer glue.mutex.Unlock()
		location := glue.tables[tr.database+"."+name].Parameters["metadata_location"]
		if want := fmt.Sprintf("/glue/%s.db/%s/metadata/", tr.database, name); !strings.Contains(location, want) {
			return nil, fmt.Errorf("the table is at %s, want %s", location, want)
		}
		return reader.InCatalog(reading.with(properties{"type": "static"}), location)
	})
}

// hiveMetastore stands in for Hive's. It takes a commit only under a lock and with the expected parameter. Like
// Hive, it compares columns by position. It lets the second lock expire, and fails the fourth commit after applying it.
type hiveMetastore struct {
	hms.ThriftHiveMetastore
	mutex           sync.Mutex
	databases       map[string]*hms.Database
	tables          map[string]*hms.Table
	locks           map[int64]string
	locked, altered int64
}

func (h *hiveMetastore) enter() func() {
	h.mutex.Lock()
	return h.mutex.Unlock
}

func (h *hiveMetastore) GetDatabase(_ context.Context, name string) (*hms.Database, error) {
	defer h.enter()()
	if h.databases[name] == nil {
		return nil, &hms.NoSuchObjectException{}
	}
	return h.databases[name], nil
}

func (h *hiveMetastore) CreateDatabase(_ context.Context, database *hms.Database) error {
	defer h.enter()()
	h.databases[database.Name] = database
	return nil
}

func (h *hiveMetastore) GetTableReq(_ context.Context, request *hms.GetTableRequest) (*hms.GetTableResult_, error) {
	defer h.enter()()
	if found := h.tables[request.DbName+"."+request.TblName]; found != nil {
		return &hms.GetTableResult_{Table: found}, nil
	}
	return nil, &hms.NoSuchObjectException{}
}

func (h *hiveMetastore) CreateTable(_ context.Context, table *hms.Table) error {
	defer h.enter()()
	if h.tables[table.DbName+"."+table.TableName] != nil {
		return &hms.AlreadyExistsException{}
	}
	h.tables[table.DbName+"."+table.TableName] = table
	return nil
}

func (h *hiveMetastore) DropTable(_ context.Context, database, name string, _ bool) error {
	defer h.enter()()
	delete(h.tables, database+"."+name)
	return nil
}

func (h *hiveMetastore) Lock(_ context.Context, request *hms.LockRequest) (*hms.LockResponse, error) {
	defer h.enter()()
	if h.locked++; h.locked != 2 {
		h.locks[h.locked] = request.Component[0].Dbname + "." + request.Component[0].GetTablename()
	}
	return &hms.LockResponse{Lockid: h.locked, State: hms.LockState_ACQUIRED}, nil
}

func (h *hiveMetastore) Heartbeat(_ context.Context, request *hms.HeartbeatRequest) error {
	defer h.enter()()
	if h.locks[request.GetLockid()] == "" {
		return &hms.NoSuchLockException{}
	}
	return nil
}

func (h *hiveMetastore) Unlock(_ context.Context, request *hms.UnlockRequest) error {
	defer h.enter()()
	delete(h.locks, request.Lockid)
	return nil
}

func (h *hiveMetastore) AlterTableWithEnvironmentContext(_ context.Context, database, name string, table *hms.Table, given *hms.EnvironmentContext) error {
	defer h.enter()()
	id := database + "." + name
	if !slices.Contains(slices.Collect(maps.Values(h.locks)), id) || given.Properties["expected_parameter_value"] != h.tables[id].Parameters["metadata_location"] {
		return &hms.InvalidOperationException{Message: "the commit is not fenced"}
	}
	for i, column := range h.tables[id].Sd.Cols {
		if i < len(table.Sd.Cols) && table.Sd.Cols[i].Type != column.Type {
			return &hms.InvalidOperationException{Message: "The following columns have types incompatible with the existing columns in their respective positions"}
		}
	}
	h.tables[id] = table
	if h.altered++; h.altered == 4 {
		return &hms.MetaException{Message: "the database went away"}
	}
	return nil
}

func TestHiveCatalog(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	metastore := &hiveMetastore{databases: map[string]*hms.Database{}, tables: map[string]*hms.Table{}, locks: map[int64]string{}}
	socket, err := thrift.NewTServerSocket("127.0.0.1:0")
	tr.must(errors.Join(err, socket.Listen()))
	server := thrift.NewTSimpleServer2(hms.NewThriftHiveMetastoreProcessor(metastore), socket)
	go func() { _ = server.Serve() }()
	t.Cleanup(func() { _ = server.Stop() })
	closed, err := rig.FreePort()
	tr.must(err)
	tr.useCatalog(properties{"catalog-type": "hive", "uri": fmt.Sprintf("thrift://127.0.0.1:%d, thrift://%s", closed, socket.Addr()), "warehouse": "lake", "clients": "5"})
	tr.exercise(func(name string) (*rig.Table, error) {
		defer metastore.enter()()
		if len(metastore.locks) > 0 || metastore.altered < 4 {
			return nil, fmt.Errorf("after %d commits, these locks are left: %v", metastore.altered, metastore.locks)
		}
		return reader.InCatalog(properties{"type": "static"}, metastore.tables[tr.database+"."+name].Parameters["metadata_location"])
	})
}
