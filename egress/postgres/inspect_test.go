package postgres

import (
	"slices"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/internal/finding"
	"github.com/jetcdc/jetcdc/schema"
)

func (f *fixture) inspect(wanted *schema.Table) (plan egress.TablePlan, problems []string) {
	var found finding.List
	plan = f.sink.Inspect(f.Context(), f.session, []*schema.Table{wanted}, &found)[0]
	for _, next := range found {
		if next.Level != finding.Passed {
			problems = append(problems, next.Err.Error())
		}
	}
	return plan, problems
}

func TestTheGrantsThatCheckNamesAreEnough(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"an empty database": func(*fixture) {},
		"another user's tables": func(f *fixture) {
			f.open()
			f.sql("CREATE SCHEMA d", "CREATE TABLE d.t (id integer, v integer)", "INSERT INTO d.t VALUES (1, 1)")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBoth(t, func(f *fixture) {
				f.Cleanup(func() { f.sql("REVOKE CREATE ON DATABASE " + database + " FROM " + rig.User) })
				prepare(f)
				f.sql("ALTER TABLE IF EXISTS d.t ADD PRIMARY KEY (id)")
				f.sink.server.User = rig.User
				f.sink.server.Password = rig.Password
				wanted := f.tableOf("id INT; v INT", "id")
				plan, problems := f.inspect(wanted)
				if len(problems) == 0 {
					f.Fatal("nothing is lacking")
				}
				for _, problem := range problems {
					if _, grant, names := strings.Cut(problem, "; run: "); names {
						f.sql(grant)
					}
				}
				if plan, problems = f.inspect(wanted); problems != nil || plan.State == refused {
					f.Fatalf("after the grants, the table is %s: %q", plan.State, problems)
				}

				f.open()
				f.must(f.change(schema.CreateTable, wanted))
				f.copyAgain("1, 2")
				f.must(f.change(schema.DropColumn, f.tableOf("id INT", "id")))
				f.expectRows("(1)")
			})
		})
	}
}

func TestCheckChangesNothingAndForeseesEachTable(t *testing.T) {
	f := newFixture(t, Connector)
	wanted := f.tableOf("id TINYINT; v DECIMAL(10, 2)", "id")
	expect := func(state string, words ...string) egress.TablePlan {
		t.Helper()
		plan, problems := f.inspect(wanted)
		if !strings.HasPrefix(plan.State, state) || !slices.EqualFunc(problems, words, strings.Contains) {
			t.Fatalf("the table is %q, with the problems %q", plan.State, problems)
		}
		return plan
	}
	if got := expect("will be created").Table.Columns[0].Type.String(); got != "SMALLINT NOT NULL" {
		t.Errorf("the key is shown as %s", got)
	}
	wanted.PartitionKeys = []string{"id"}
	expect("will be created", "without partitions")
	f.expect("SELECT count(*) FROM pg_namespace WHERE nspname IN ('d', 'jetcdc')", "0")

	f.sql("CREATE SCHEMA d", "CREATE TABLE d.t (id smallint PRIMARY KEY REFERENCES d.t, v numeric(10,1))")
	expect("exists, and will be adopted", "column `v` is numeric(10,1), which holds less than DECIMAL(10, 2)", "foreign key")
	f.sql("DROP TABLE d.t")
	f.must(f.change(schema.CreateTable, wanted))
	expect("written by this pipeline")
	f.session.Run = "second"
	expect(refused, "--take-over")
	f.session.Superseded = []string{"first"}
	expect("left from before a reset")
}
