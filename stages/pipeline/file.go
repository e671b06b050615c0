// Package pipeline reads a pipeline file into blocks of keys and values, which know their lines. What the keys
// mean is declared by the connectors and stages that use them.
package pipeline

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/option"
)

// Error is a fault in the pipeline file. Line is 0 if the fault has no place.
type Error struct {
	Path string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.Path, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.Path, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// File is a pipeline file.
type File struct {
	Path                   string
	Source, Sink, Pipeline *Block
	Transforms, Routes     []*Block

	variables map[string]string
}

var blockNames = []string{"source", "transform", "route", "sink", "pipeline"}

// Load reads a file. Variables are the values of ${…} that do not come from the environment.
func Load(path string, variables map[string]string) (*File, error) {
	file := &File{Path: path, variables: variables}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, file.errorf(0, "cannot read the pipeline file: %w", errors.Unwrap(err))
	}
	root, err := file.parse(text)
	if err != nil {
		return nil, err
	}
	file.Pipeline = &Block{file: file, name: "pipeline"}
	var seen []string
	for i := 0; i < len(root.Content); i += 2 {
		key, value := root.Content[i], resolve(root.Content[i+1])
		if slices.Contains(seen, key.Value) {
			return nil, file.errorf(key.Line, "%s is given twice; join the two blocks", key.Value)
		}
		seen = append(seen, key.Value)
		switch key.Value {
		case "source":
			file.Source, err = file.block(key.Value, key.Line, value)
		case "sink":
			file.Sink, err = file.block(key.Value, key.Line, value)
		case "pipeline":
			file.Pipeline, err = file.block(key.Value, key.Line, value)
		case "transform":
			file.Transforms, err = file.rules(key, value)
		case "route":
			file.Routes, err = file.rules(key, value)
		default:
			err = file.errorf(key.Line, "%s: unknown key%s", key.Value, schema.Suggest(key.Value, blockNames))
		}
		if err != nil {
			return nil, err
		}
	}
	if file.Source == nil || file.Sink == nil {
		return nil, file.errorf(0, "a pipeline needs a source block and a sink block; add the one that is missing")
	}
	return file, nil
}

func (f *File) errorf(line int, format string, args ...any) error {
	return &Error{Path: f.Path, Line: line, Err: fmt.Errorf(format, args...)}
}

var (
	syntaxFault  = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	starredValue = regexp.MustCompile(`(?m)^[^#\n]*?:[ \t]+\*`)
)

func (f *File) parse(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	err := yaml.Unmarshal(text, &document)
	if err == nil {
		if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
			return nil, f.errorf(0, "this is not a pipeline file: expected the blocks source and sink")
		}
		return document.Content[0], nil
	}
	fault := syntaxFault.FindStringSubmatch(err.Error())
	if fault == nil {
		return nil, f.errorf(0, "not valid YAML: %w", err)
	}
	line, _ := strconv.Atoi(fault[1])
	// The parser's own words for this would quote the value, which may be a password.
	if place := starredValue.FindIndex(text); place != nil {
		if starred := 1 + strings.Count(string(text[:place[1]]), "\n"); line == starred || strings.Contains(fault[2], "anchor") {
			return nil, f.errorf(starred, `YAML takes a value that starts with * for an alias; put the value in quotes, or write \* in a projection`)
		}
	}
	if strings.Contains(fault[2], "anchor") {
		fault[2] = "an alias names no anchor"
	}
	return nil, f.errorf(line, "not valid YAML (%s); check the indentation, and put values with special characters in quotes", fault[2])
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isBlank(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (f *File) rules(key, list *yaml.Node) ([]*Block, error) {
	if list.Kind != yaml.SequenceNode && !isBlank(list) {
		return nil, f.errorf(key.Line, `%s is a list of rules; start each with "- source-table:"`, key.Value)
	}
	blocks := make([]*Block, len(list.Content))
	for i, item := range list.Content {
		var err error
		if blocks[i], err = f.block(fmt.Sprintf("%s rule %d", key.Value, i+1), item.Line, resolve(item)); err != nil {
			return nil, err
		}
	}
	return blocks, nil
}

func (f *File) block(name string, line int, node *yaml.Node) (*Block, error) {
	block := &Block{file: f, name: name, line: line}
	if node.Kind != yaml.MappingNode && !isBlank(node) {
		return nil, f.errorf(line, `%s must hold indented lines of "key: value"`, name)
	}
	return block, block.flatten("", node, 0)
}

// flatten reads every value as text. Nested keys are joined by dots, and lists by commas.
func (b *Block) flatten(prefix string, mapping *yaml.Node, depth int) error {
	const deepest = 3
	for i := 0; i < len(mapping.Content); i += 2 {
		value := resolve(mapping.Content[i+1])
		entry := option.Entry{Key: prefix + mapping.Content[i].Value, Value: value.Value, Line: mapping.Content[i].Line}
		if value.Kind == yaml.MappingNode && len(value.Content) > 0 && depth < deepest && !takesNoMapping(entry.Key) {
			if err := b.flatten(entry.Key+".", value, depth+1); err != nil {
				return err
			}
			continue
		}
		if slices.ContainsFunc(b.entries, func(earlier option.Entry) bool { return earlier.Key == entry.Key }) {
			return b.file.errorf(entry.Line, "%s: %s is given twice; remove one", b.name, entry.Key)
		}
		var items []string
		for _, item := range value.Content {
			entry.Structured = entry.Structured || value.Kind == yaml.MappingNode || resolve(item).Kind != yaml.ScalarNode
			items = append(items, resolve(item).Value)
		}
		if items != nil {
			entry.Value = strings.Join(items, ",")
		}
		b.entries = append(b.entries, entry)
	}
	return nil
}

var secretKey = regexp.MustCompile(`(?i)(password|credential|secret|secret.key|access-key|[a-z]-?token|properties\.token)$`)

// takesNoMapping keeps a password such as {abc} from turning into a key, which errors quote.
func takesNoMapping(key string) bool { return secretKey.MatchString(key) }
