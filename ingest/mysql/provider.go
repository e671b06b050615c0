package mysql

import (
	"fmt"
	"strings"
)

// provider is who runs the server. A managed service purges the binlog by a setting of its own, and lets no user SET PERSIST.
type provider uint8

const (
	selfManaged provider = iota
	// amazon is RDS and Aurora.
	amazon
	// alibaba is RDS and PolarDB.
	alibaba
)

// findProvider goes by the server's variables, and by Amazon's table of settings where the user can see that.
func (s *server) findProvider(settings map[string]string) error {
	tables, err := s.conn.query("SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME = 'rds_configuration'")
	_, hasRelease := settings["rds_release_date"]
	_, hasRowIDs := settings["implicit_primary_key"]
	switch {
	case hasRelease || hasRowIDs:
		s.provider = alibaba
	case len(tables) > 0 || strings.HasPrefix(settings["basedir"], "/rdsdbbin/"):
		s.provider = amazon
	default:
		s.provider = selfManaged
	}
	return err
}

// howToSet says how a variable gets a value for good.
func (s *server) howToSet(name, value string) string {
	setting := fmt.Sprintf("%s='%s'", name, value)
	switch {
	case s.provider == amazon:
		return "set " + setting + " in its parameter group"
	case s.provider == alibaba:
		return "set " + setting + " in Alibaba's console"
	case s.conn.mariaDB:
		return "configure " + setting
	default:
		return "run SET PERSIST " + setting
	}
}

// keepLonger says how to make the server keep its binlog longer.
func (p provider) keepLonger() string {
	switch p {
	case amazon:
		return "run CALL mysql.rds_set_configuration('binlog retention hours', 168)"
	case alibaba:
		return "raise the binlog's retention in Alibaba's console (Local Log Retention Policy on RDS)"
	default:
		return "raise binlog_expire_logs_seconds"
	}
}
