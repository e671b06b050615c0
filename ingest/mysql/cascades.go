package mysql

import (
	"regexp"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/schema"
)

var cascadingKey = regexp.MustCompile("(?m)^ *CONSTRAINT `(.+?)` FOREIGN KEY .* ON (?:DELETE|UPDATE) (?:CASCADE|SET NULL)")

// warnOfCascades names the foreign keys through which rows change without a trace in the binlog. It reads the
// tables' statements, since MariaDB lists the rules of foreign keys only to users who may write.
func (r *reader) warnOfCascades() error {
	if r.server.logsCascades {
		return nil
	}
	rows, err := r.conn.query("SELECT DISTINCT TABLE_SCHEMA, TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL")
	for _, row := range rows {
		t := r.byID[schema.ID{Schema: row[0], Name: row[1]}]
		if !t.isFollowedOrAwaited() {
			continue
		}
		created, err := r.conn.query("SHOW CREATE TABLE " + quoteID(t.ID))
		if isError(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR) {
			continue
		}
		if err != nil {
			return err
		}
		for _, key := range cascadingKey.FindAllStringSubmatch(created[0][1], -1) {
			t.warn("the server does not log the rows that the foreign key " + key[1] + " cascades to, so the sink misses those changes until a resync")
		}
	}
	return err
}
