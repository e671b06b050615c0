package expr

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"text/template"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/transform/expr/javaregex"
	"github.com/jetcdc/jetcdc/stages/transform/expr/javatime"
)

var update = flag.Bool("update", false, "rewrite docs/functions.md")

func functionTables() string {
	var tables strings.Builder
	for _, group := range functionGroups {
		fmt.Fprintf(&tables, "\n### %s\n\n| Function | Result | Meaning |\n|---|---|---|\n", group.title)
		for _, f := range group.functions {
			fmt.Fprintf(&tables, "| `%s` | %s | %s |\n", f.usage(), strings.ReplaceAll(f.returns, "<", `\<`), f.description)
		}
	}
	return tables.String()
}

func TestManualIsCurrent(t *testing.T) {
	const path = "../../../docs/functions.md"
	var page strings.Builder
	err := template.Must(template.ParseFiles("testdata/functions.md.tmpl")).Option("missingkey=error").Execute(&page, map[string]string{
		"Functions": functionTables(), "Reserved": strings.Join(reservedWords, " "),
		"SourceMiB": fmt.Sprint(maxSourceBytes >> 20), "Depth": fmt.Sprint(maxDepth), "Height": fmt.Sprint(maxHeight),
		"ResultMiB": fmt.Sprint(maxResultBytes >> 20), "Nesting": fmt.Sprint(schema.MaxNesting), "JSONDepth": fmt.Sprint(maxJSONDepth),
		"RegexTime": javaregex.TimeLimit.String(), "RegexKiB": fmt.Sprint(javaregex.MaxPatternBytes >> 10),
		"RegexDepth": fmt.Sprint(javaregex.MaxDepth), "DatePatternBytes": fmt.Sprint(javatime.MaxPatternBytes),
	})
	if err == nil && *update {
		err = os.WriteFile(path, []byte(page.String()), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if current, err := os.ReadFile(path); err != nil || string(current) != page.String() {
		t.Errorf("docs/functions.md is stale (%v); run: go test ./stages/transform/expr -run Manual -update", err)
	}
}
