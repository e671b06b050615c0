package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/internal/mysqlddl"
)

// Some servers log columns after a table's last, which information_schema does not list:
//
//   - MariaDB a BIGINT hash for each unique index on long values;
//   - Alibaba's a BIGINT row id for a table without a key;
//   - PolarDB the expression of each functional index, in the table map but not in the rows.
//
// A column that was added unlogged looks much the same, but the server lists it.

const alibabaRowID, mariaDBHashPrefix = "__#alibaba_rds_row_id#__", "DB_ROW_HASH_"

func isHiddenName(name string) bool {
	return name == alibabaRowID || strings.HasPrefix(name, mariaDBHashPrefix)
}

// loggedWidth is how many columns of a table map a definition accounts for.
func loggedWidth(definition *mysqlddl.Table) int {
	if definition.Versioned && definition.RowEnd() >= len(definition.Columns) {
		return len(definition.Columns) + 2
	}
	return len(definition.Columns)
}

func otherWidth(tableMap *replication.TableMapEvent, definition *mysqlddl.Table) error {
	return fmt.Errorf("they have %d columns, not %d", tableMap.ColumnCount, loggedWidth(definition))
}

// mayHide reports whether the server may have hidden a column of this type and logged its values.
func (s *server) mayHide(definition *mysqlddl.Table, kind byte) bool {
	return kind == mysql.MYSQL_TYPE_LONGLONG && (s.conn.mariaDB || s.provider == alibaba && len(definition.Key) == 0)
}

// hidesSurplus reports whether the columns that a table map has beyond the definition are hidden ones. If the server
// lists more columns by now, a later statement in the binlog must account for that.
func (r *reader) hidesSurplus(ctx context.Context, t *table) (bool, error) {
	if !r.conn.mariaDB && r.server.provider != alibaba {
		return false, nil
	}
	listed, err := r.conn.columns(whereTable(t.ID))
	if err != nil || len(listed[t.ID.Name]) <= len(t.Definition.Columns) {
		return true, err
	}
	err = r.lookAhead(ctx)
	return r.ahead.hasAlteredSince(t.ID, r.cursor.At), err
}

// checkHidden fails if an event has a column beyond the definition that the server does not hide.
func (r *reader) checkHidden(t *table, rows *replication.RowsEvent) error {
	for i := loggedWidth(t.Definition); i < int(rows.ColumnCount); i++ {
		isIndexExpression := lacksColumn(rows, i) && r.server.provider == alibaba
		if !isIndexExpression && !r.server.mayHide(t.Definition, rows.Table.ColumnType[i]) {
			return misfit(t, otherWidth(rows.Table, t.Definition))
		}
	}
	return nil
}
