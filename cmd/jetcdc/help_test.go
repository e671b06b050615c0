package main

import (
	"regexp"
	"strings"
	"testing"
)

func call(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	root := (&app{}).command()
	root.SetOut(&out)
	root.SetErr(new(strings.Builder))
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		t.Fatal(args, err)
	}
	return out.String()
}

var exampleCall = regexp.MustCompile(`(?m)^  (?:\S+=\S+ )*jetcdc ([^>|&#\n]*)`)

func TestEveryVerbHasExamplesThatParse(t *testing.T) {
	for _, verb := range (&app{}).command().Commands() {
		_, examples, _ := strings.Cut(call(t, verb.Name(), "--help"), "Examples:\n")
		if !strings.Contains(examples, "jetcdc "+verb.Name()) {
			t.Errorf("the help of %s has no example", verb.Name())
		}
		for _, example := range exampleCall.FindAllStringSubmatch(examples, -1) {
			found, args, err := (&app{}).command().Find(strings.Fields(example[1]))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", example[0], err)
			}
		}
	}
}

func TestVersion(t *testing.T) {
	release = "v9.8.7"
	defer func() { release = "" }()
	if printed := call(t, "--version"); printed != "jetcdc version v9.8.7\n" {
		t.Errorf("it prints %q", printed)
	}
}

// The shells' scripts ask the program in this way. The last line tells them whether to offer files.
func TestCompletion(t *testing.T) {
	const yamlFiles, noFiles = "yaml\nyml\n:8\n", ":4\n"
	for typed, want := range map[string]string{
		"ch":                          "check\n" + noFiles,
		"check ":                      yamlFiles,
		"run ":                        yamlFiles,
		"tap p.yaml ":                 "capture\nroute\ntransform\nschema-evolve\ndirty\n" + noFiles,
		"resync p.yaml ":              noFiles,
		"run p.yaml --stage capture,": "capture,route\ncapture,transform\ncapture,schema-evolve\ncapture,sink\n" + noFiles,
	} {
		if got := call(t, append([]string{"__completeNoDesc"}, strings.Split(typed, " ")...)...); got != want {
			t.Errorf("%q is completed with %q, want %q", typed, got, want)
		}
	}
}
