package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/jetcdc/jetcdc/egress"
)

// deepestNamespace is the number of parts that a table's id can have before its name.
const deepestNamespace = 2

// AllTables lists the tables that an id can name. It passes over the namespaces that cannot be listed, since a user
// who may write to some need not have any right to the others.
func (c *Catalog) AllTables(ctx context.Context) (tables []table.Identifier, err error) {
	namespaces, err := c.namespacesIn(ctx, nil)
	if err != nil {
		return nil, err
	}
	nests := c.plan.kind != glueKind && c.plan.kind != hiveKind
	for i := 0; i < len(namespaces); i++ {
		namespace := namespaces[i]
		found, err := c.tablesIn(ctx, namespace)
		tables = append(tables, found...)
		if err == nil && nests && len(namespace) < deepestNamespace {
			var inner []table.Identifier
			inner, err = c.namespacesIn(ctx, namespace)
			// Some catalogs list the parent too, or all namespaces.
			namespaces = append(namespaces, slices.DeleteFunc(inner, func(next table.Identifier) bool {
				return slices.ContainsFunc(namespaces, func(known table.Identifier) bool { return slices.Equal(known, next) })
			})...)
		}
		if errors.Is(err, egress.ErrUnavailable) || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		if err != nil {
			slog.Info("a namespace cannot be listed", "namespace", namespace, "cause", err)
		}
	}
	return tables, nil
}

func (c *Catalog) namespacesIn(ctx context.Context, parent table.Identifier) (namespaces []table.Identifier, err error) {
	err = c.do(ctx, func() (err error) {
		namespaces, err = c.ListNamespaces(ctx, parent)
		return err
	})
	return namespaces, err
}

func (c *Catalog) tablesIn(ctx context.Context, namespace table.Identifier) (tables []table.Identifier, err error) {
	err = c.do(ctx, func() error {
		tables = nil
		for id, err := range c.ListTables(ctx, namespace) {
			if err != nil {
				return err
			}
			tables = append(tables, id)
		}
		return nil
	})
	return tables, err
}
