package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func TestCheckOfAKafkaSource(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b := tr.kafka(kfake.SeedTopics(1, "t"), kfake.AllowAutoTopicCreation())
	admin := kadm.NewClient(b.client())
	const keyed = "transform: [{source-table: shop.orders, primary-keys: id}]"
	use := func(rest string, source ...string) {
		b.fromKafka(settings{source: append(source, "value.format: debezium-json"), rest: rest})
	}
	use("")
	tr.check(0, "warning|every table lands without one|primary-keys")
	b.produce("t", 0, debezium("c", "orders", "null", `{"id":1,"v":"a"}`), debezium("u", "orders", `{"id":1,"v":"a"}`, `{"id":1,"v":"b"}`))
	tr.check(0, "warning|table shop.orders lands without one|primary-keys")
	use(keyed, "properties.group.id: own", "scan.startup.mode: latest-offset")
	tr.leavesAlone(".", func() { tr.check(0).expectPrinted(`after     update id=1 v="b"`) })
	use(keyed, "properties.group.id: own", "scan.startup.mode: group-offsets")
	tr.check(1, "error|group own has no offset|auto.offset.reset")
	use(keyed, "topic: tt")
	tr.check(1, `error|topic tt does not exist|did you mean "t"`)
	topics, err := admin.ListTopics(t.Context())
	tr.must(err)
	groups, err := admin.ListGroups(t.Context())
	tr.must(err)
	if !slices.Equal(topics.Names(), []string{"t"}) || len(groups) > 0 {
		t.Errorf("the checks have left the topics %v and the groups %v", topics.Names(), groups.Groups())
	}

	b.client(kgo.ConsumerGroup("joined"), kgo.ConsumeTopics("t"))
	_, err = b.WaitGroupStable(t.Context(), "joined", 1)
	tr.must(err)
	use(keyed, "properties.group.id: joined")
	tr.check(0, "warning|:3: source: properties.group.id|a running consumer is in group joined")
	use(keyed, "properties.group.id: joined", "scan.check.duplicated.group.id: true")
	tr.check(1, "error|group joined is in use")

	use(keyed, "properties.group.id: own")
	running := tr.run().awaitCaughtUp()
	tr.eventually("the group has offsets", func() bool {
		offsets, _ := admin.FetchOffsets(t.Context(), "own")
		return len(offsets) > 0
	})
	tr.check(0)
	running.stop()
	tr.flags = []string{"--data-dir", "elsewhere"}
	b.produce("t", 0, "not JSON")
	tr.check(1, "warning|group own has offsets|stop it", "error|another run wrote the table", "error|1 of the first 3 records cannot be read|ingestion.ignore-errors")
}

func TestCheckOfAKafkaSink(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b := tr.kafka(kfake.AllowAutoTopicCreation())
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE `a b` (id INT PRIMARY KEY)")
	b.sinkFromMySQL("", "sink.delivery-guarantee: exactly-once")
	tr.check(1, "error|db.a b|is no topic name").expectPrinted("db.t (topic db.t, which will be created)")
	admin := kadm.NewClient(b.client())
	topics, err := admin.ListTopics(t.Context())
	tr.must(err)
	transactions, err := admin.ListTransactions(t.Context(), nil, nil)
	tr.must(err)
	if len(topics)+len(transactions) > 0 {
		t.Errorf("the check has left the topics %v and the transactional ids %v", topics.Names(), transactions.TransactionalIDs())
	}
}

// onlyReads fails the test at a request that could change something.
func (tr *trial) onlyReads(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		tr.Errorf("the check has sent %s %s", r.Method, r.URL)
	}
	next.ServeHTTP(w, r)
}

func TestCheckCreatesNoCatalog(t *testing.T) {
	t.Parallel()
	tr, database := newTrial(t), newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)")
	rest := tr.startRESTCatalog()
	rest.Intercept(tr.onlyReads)
	for _, catalog := range []properties{
		{"type": "rest", "uri": rest.URL},
		{"type": "hadoop", "warehouse": filepath.Join(tr.folder, "hadoop")},
		{"uri": fmt.Sprintf("jdbc:mysql://127.0.0.1:%d/%s", shared.Port, database.database), "jdbc.user": "root", "warehouse": "elsewhere"},
	} {
		tr.useCatalog(catalog)
		tr.leavesAlone(".", func() { tr.check(0).expectPrinted("db.t (will be created)") })
	}
	if count := database.ask("SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_SCHEMA = '${db}'"); count != "0" {
		t.Errorf("the catalog's database has gained %s tables", count)
	}
	rest.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		rig.Refuse(w, http.StatusUnauthorized, "who?")
	})
	tr.useCatalog(properties{"type": "rest", "uri": rest.URL})
	tr.check(1, "error|denies access|check its credentials")
}

func (l lakehouse) testCheck() {
	front := l.startFront(rig.Proxy(l.seaweed.Store))
	front.Intercept(l.onlyReads)
	l.sql("CREATE TABLE t (id INT PRIMARY KEY)")
	given := l.store.with(properties{"uri": "jdbc:sqlite:catalog.db", "warehouse": "s3://" + rig.PlainBucket + "/checked", "s3.endpoint": front.URL})
	l.useCatalog(given)
	l.leavesAlone(".", func() { l.check(0).expectPrinted("/checked can be listed") })
	l.useCatalog(given.with(properties{"s3.secret-access-key": "wrong-secret"}))
	l.check(1, "error|check the store's access key").expectSecret("wrong-secret")
	l.useCatalog(given.with(properties{"warehouse": "s3://no-such-bucket/checked"}))
	l.check(1, "error|there is no such bucket")
}
