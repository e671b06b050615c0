package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func TestQuickstart(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.must(os.CopyFS(filepath.Join(tr.folder, "deploy", "examples"), os.DirFS("../../deploy/examples")))
	for range 2 {
		tr.start("run", "deploy/examples/quickstart.yaml").expectExit(0)
		tr.expectRows("shop.orders", `[1,"kettle","39.90",1,"39.90","new"]`, `[2,"mug","7.50",6,"45.00","new"]`, `[4,"tea","5.25",2,"10.50","paid"]`)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	// The demo leaves its tables in the temporary folder. A test's own has too long a name for MySQL's socket.
	folder, err := os.MkdirTemp("", "demo")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	demo := rig.Command("go", "run", "../../deploy/demo")
	demo.Env = append(demo.Env, "TMPDIR="+folder)
	printed, err := demo.CombinedOutput()
	_, query, found := strings.Cut(string(printed), "To query them:")
	if err != nil || !found || strings.Count(string(printed), "rows are equal") != 2 {
		t.Fatalf("%v\n%s", err, printed)
	}
	if answer, err := rig.Command("sh", "-c", query).CombinedOutput(); err != nil || !strings.Contains(string(answer), "channel") {
		t.Errorf("the query that the demo prints gave %v\n%s", err, answer)
	}
}
