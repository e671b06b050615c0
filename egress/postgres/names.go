package postgres

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
)

// schemaOf returns the schema that a table lies in. The first of an id's three parts plays no role.
func schemaOf(id schema.ID) string { return cmp.Or(id.Schema, "public") }

func quotedName(id schema.ID) string { return pgclient.Name(schemaOf(id), id.Name) }

// helperPrefix begins the names of the tables and indexes that the sink makes for one table's sake.
func helperPrefix(id schema.ID) string {
	hash := sha256.Sum256([]byte(quotedName(id)))
	return fmt.Sprintf("jetcdc_%x_", hash[:8])
}

func newToken() string { return strings.ToLower(rand.Text()) }

func checkName(name string) error {
	switch {
	case len(name) > pgclient.MaxName:
		return fmt.Errorf("the name %s has more than %d bytes, which the server would cut off", schema.Quote(name), pgclient.MaxName)
	case strings.ContainsRune(name, 0) || !utf8.ValidString(name):
		return fmt.Errorf("the name %q has a NUL, or is not UTF-8", name)
	default:
		return nil
	}
}

func checkSchemaName(name string) error {
	if strings.HasPrefix(name, "pg_") || name == "information_schema" {
		return fmt.Errorf("the name %s is reserved for the server's own schemas", schema.Quote(name))
	}
	return checkName(name)
}

func checkTableName(id schema.ID) error {
	if err := cmp.Or(checkSchemaName(schemaOf(id)), checkName(id.Name)); err != nil {
		return fmt.Errorf("%w; route the table to another name", err)
	}
	return nil
}

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

func checkColumnName(name string) error {
	err := checkName(name)
	if slices.Contains(systemColumns, name) {
		err = fmt.Errorf("the name %s is that of a system column", schema.Quote(name))
	}
	if err != nil {
		return fmt.Errorf("%w; give the column another name in a transform rule", err)
	}
	return nil
}

// withSuffix shortens a name as far as its suffix needs.
func withSuffix(name, suffix string) string {
	return strings.ToValidUTF8(name[:min(len(name), pgclient.MaxName-len(suffix))], "") + suffix
}

func list(items []string) string { return strings.Join(items, ", ") }

// literals quotes texts, which must hold no NUL, and joins them with commas.
func literals(texts ...string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = pgclient.Literal(text)
	}
	return list(quoted)
}
