package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/jetcdc/jetcdc/bench/rig"
)

const alibabaKey, alibabaSecret = "LTAI-key", "alibaba-Secret"

// startDLF puts SeaweedFS behind what is known of Data Lake Formation: SigV4 for DlfNext, a catalog named by the
// warehouse parameter, and temporary keys for the store. It writes catalogs.sql, and gives the pipeline the key.
func (l lakehouse) startDLF(scheme string) {
	store := `{"s3.endpoint": "http://%s", "s3.access-key-id": %q, "s3.secret-access-key": %q}`
	if scheme == "oss" {
		store = `{"fs.oss.endpoint": "http://%s", "fs.oss.accessKeyId": %q, "fs.oss.accessKeySecret": %q}`
	}
	front := l.startFront(http.StripPrefix("/iceberg", rig.Proxy(l.seaweed.Catalog)))
	front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if err := (rig.Signer{AccessKey: alibabaKey, Secret: alibabaSecret, Region: "cn-hangzhou", Service: "DlfNext"}).Check(r); err != nil {
			rig.Refuse(w, http.StatusForbidden, err.Error())
			return
		}
		if strings.HasSuffix(r.URL.Path, "/config") && r.URL.Query().Get("warehouse") != "iceberg_test" {
			rig.Refuse(w, http.StatusNotFound, "no such catalog")
			return
		}
		r.URL.RawQuery = ""
		for _, name := range []string{"Authorization", "X-Amz-Date", "X-Amz-Content-Sha256"} {
			r.Header.Del(name)
		}
		vend(w, r, next, func(answer map[string]json.RawMessage) {
			answer["config"] = fmt.Appendf(nil, store, l.seaweed.Store, rig.AccessKey, rig.SecretKey)
			for _, name := range []string{"metadata", "metadata-location"} {
				answer[name] = bytes.ReplaceAll(answer[name], []byte(`"s3://`), []byte(`"`+scheme+`://`))
			}
		})
	})
	l.writeFile("catalogs.sql", "CREATE CATALOG `catalog_name`\n WITH (\n    'type' = 'iceberg',\n    'catalog-type' = 'rest',\n    'uri' = '"+front.URL+"/iceberg',\n"+
		"    'warehouse' = 'iceberg_test',\n    'rest.signing-region' = 'cn-hangzhou',\n    'io-impl' = 'org.apache.iceberg.rest.DlfFileIO'\n);\n")
	l.environment = []string{"ALIBABA_CLOUD_ACCESS_KEY_ID=" + alibabaKey, "ALIBABA_CLOUD_ACCESS_KEY_SECRET=" + alibabaSecret}
}

func (l lakehouse) testDLF() {
	l.startDLF("oss")
	right := l.environment
	l.useCatalog(nil, "using.built-in-catalog: catalog_name")
	l.environment = []string{"ALIBABA_CLOUD_ACCESS_KEY_ID=", "OSS_ACCESS_KEY_ID="}
	l.run().expectExit(2).expectLastLine("catalogs.sql:1", "ALIBABA_CLOUD_ACCESS_KEY_ID")
	l.environment = []string{right[0], "ALIBABA_CLOUD_ACCESS_KEY_SECRET=wrong-secret"}
	l.expectStop("denies access", "the signature does not match").expectSecret("wrong-secret")
	l.environment = right
	// PyIceberg addresses OSS by host name unless it is told otherwise.
	l.exercise(l.in(l.reading.with(properties{"s3.force-virtual-addressing": "false"})))
	l.expectNoSecretStored(alibabaSecret)
}
