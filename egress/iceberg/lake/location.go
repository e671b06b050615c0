// Package lake opens Iceberg catalogs and their storage.
package lake

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

type placing struct {
	catalog.Catalog
	root string
}

// Placing returns a catalog whose CreateTable also creates the namespace, and chooses a location under root.
func Placing(tables catalog.Catalog, root string) catalog.Catalog { return placing{tables, root} }

func (p placing) CreateTable(ctx context.Context, id table.Identifier, layout *iceberg.Schema, options ...catalog.CreateTableOpt) (*table.Table, error) {
	err := p.CreateNamespace(ctx, catalog.NamespaceFromIdent(id), nil)
	if err != nil && !errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
		return nil, err
	}
	return p.Catalog.CreateTable(ctx, id, layout, append(options, catalog.WithLocation(location(p.root, id)))...)
}

var unsafeInPath = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// location spells a table's folder in plain ASCII, whatever its name holds.
func location(root string, id table.Identifier) string {
	const longest = 100
	folders := []string{root}
	for _, part := range id {
		folder := unsafeInPath.ReplaceAllString(part, "_")
		if folder != part || len(folder) > longest {
			sum := sha256.Sum256([]byte(part))
			folder = fmt.Sprintf("%.*s-%x", longest, folder, sum[:4])
		}
		folders = append(folders, folder)
	}
	return strings.Join(folders, "/")
}
