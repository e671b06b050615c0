package catalog

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/internal/safename"
)

const (
	rename = "route the table to another name"
	// An edit of the routes does not reach what already waits for the sink.
)

// CheckName refuses a name that no kind of catalog takes.
func CheckName(id table.Identifier) error {
	if catalog.ValidateTableIdentifier(id) != nil {
		return errors.New("a catalog takes no name with a slash or a control character, or of dots alone; " + rename)
	}
	return nil
}

// CheckName also refuses a name that the library would put in a URL or a path where it means something else.
func (p *Plan) CheckName(id table.Identifier) error {
	if err := CheckName(id); err != nil {
		return err
	}
	name := strings.Join(id, ".")
	switch kind := p.kind; {
	case kind == restKind && strings.Contains(catalog.TableNameFromIdent(id), "%"):
		return errors.New("a name with % cannot be sent to a REST catalog; " + rename)
	case kind == hadoopKind && !isPlain(name):
		return errors.New("a hadoop catalog makes a folder of the name, where other engines could not read a space or another special character; " + rename)
	case (kind == glueKind || kind == hiveKind) && len(id) > 2:
		return fmt.Errorf("a %s catalog takes only names of the form database.table; %s", kind, rename)
	}
	return nil
}

// place makes sure of a new table's namespace. It returns the table's location, or "" if the catalog is to choose.
func (c *Catalog) place(ctx context.Context, id table.Identifier) (string, error) {
	namespace, name := catalog.NamespaceFromIdent(id), id[len(id)-1:]
	described, err := c.ensureNamespace(ctx, namespace)
	root, warehouse := strings.TrimRight(described["location"], "/"), c.plan.properties["warehouse"]
	switch kind := c.plan.kind; {
	case err != nil || kind == hadoopKind:
		return "", err
	case kind == restKind && !slices.ContainsFunc(id, func(part string) bool { return !isPlain(part) }):
		return "", nil
	case root != "" && isPlain(root):
		return location(root, name), nil
	case !strings.Contains(warehouse, "://") && kind == restKind:
		return "", nil
	case warehouse == "":
		return "", fmt.Errorf("namespace %s has no location to put the table in; set %swarehouse", strings.Join(namespace, "."), PropertyPrefix)
	default:
		return location(c.namespaceLocation(namespace), name), nil
	}
}

func (c *Catalog) namespaceLocation(namespace table.Identifier) string {
	root := location(strings.TrimRight(c.plan.properties["warehouse"], "/"), namespace)
	if c.plan.kind == glueKind || c.plan.kind == hiveKind {
		return root + ".db"
	}
	return root
}

// ensureNamespace returns a namespace's properties. It looks first, as an account may lack the right to create one.
func (c *Catalog) ensureNamespace(ctx context.Context, namespace table.Identifier) (iceberg.Properties, error) {
	described, err := c.LoadNamespaceProperties(ctx, namespace)
	if !errors.Is(err, catalog.ErrNoSuchNamespace) {
		return described, err
	}
	if len(namespace) > 1 && c.plan.kind != sqlKind {
		if _, err := c.ensureNamespace(ctx, namespace[:len(namespace)-1]); err != nil {
			return nil, err
		}
	}
	wanted := iceberg.Properties{}
	if c.plan.kind == hiveKind {
		if c.plan.properties["warehouse"] == "" {
			return nil, fmt.Errorf("the metastore has no database %s; create it, or set %swarehouse", namespace[0], PropertyPrefix)
		}
		wanted["location"] = c.namespaceLocation(namespace)
	}
	if err := c.CreateNamespace(ctx, namespace, wanted); err != nil && !errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
		return nil, fmt.Errorf("cannot create namespace %s: %w", strings.Join(namespace, "."), err)
	}
	return c.LoadNamespaceProperties(ctx, namespace)
}

var unsafeInPath = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// location spells a table's folder in plain ASCII, whatever its name holds.
func location(root string, id table.Identifier) string {
	const longest = 100
	folders := []string{root}
	for _, part := range id {
		folders = append(folders, safename.Of(part, unsafeInPath, "_", longest))
	}
	return strings.Join(folders, "/")
}

// plainLocation respells the folders of a location that would need percent-encoding.
func plainLocation(given string) string {
	folders := strings.Split(given, "/")
	for i, folder := range folders {
		if !isPlain(folder) {
			folders[i] = strings.TrimPrefix(location("", table.Identifier{folder}), "/")
		}
	}
	return strings.Join(folders, "/")
}
