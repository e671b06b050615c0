package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
)

// The account that pipelines use. It has only the four privileges that the source needs.
const (
	User     = "cdc"
	Password = "s3cret-Pa55"
)

// MySQLTool returns one of the programs of MySQL 8.4.
func MySQLTool(name string) Tool {
	return Tool{Name: name, Environment: "mysql-8.4", Packages: []string{"mysql-server=8.4", "mysql-client=8.4"}, Probe: []string{"--version"}, Expect: "Ver 8.4."}
}

// MySQL is a throw-away server on a loopback port.
type MySQL struct {
	Port int

	program, folder string
	flags           []string
	process         *exec.Cmd
	exited          chan error
}

// StartMySQL makes a new server. Its logging and replication settings are the defaults, but for the flags given.
func StartMySQL(flags ...string) (*MySQL, error) {
	program, err := MySQLTool("mysqld").Path()
	if err != nil {
		return nil, err
	}
	m := &MySQL{program: program, flags: flags}
	if m.Port, err = FreePort(); err != nil {
		return nil, err
	}
	if m.folder, err = os.MkdirTemp("", "jetcdc-mysql-"); err != nil {
		return nil, err
	}
	if output, err := m.command("--initialize-insecure", "--innodb-redo-log-capacity=8M").CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot initialise MySQL: %w\n%s%s", err, output, m.log()), m.Stop())
	}
	if err = m.start(); err == nil {
		err = m.Exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", User, Password),
			"GRANT SELECT, SHOW DATABASES, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+User)
	}
	if err != nil {
		return nil, errors.Join(err, m.Stop())
	}
	return m, nil
}

func (m *MySQL) command(flags ...string) *exec.Cmd {
	common := []string{
		"--no-defaults", "--datadir=" + filepath.Join(m.folder, "data"), "--log-error=" + filepath.Join(m.folder, "error.log"),
		"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF",
		// MySQL's own default, which conda-forge's build changes.
		"--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_ai_ci",
	}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	return Command(m.program, slices.Concat(common, flags)...)
}

func (m *MySQL) log() string {
	text, _ := os.ReadFile(filepath.Join(m.folder, "error.log"))
	return string(text)
}

func (m *MySQL) start() error {
	m.process = m.command(slices.Concat([]string{
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(m.Port), "--socket=" + filepath.Join(m.folder, "socket"),
		"--pid-file=" + filepath.Join(m.folder, "pid"), "--mysqlx=OFF", "--secure-file-priv=NULL", "--innodb-flush-log-at-trx-commit=0",
	}, m.flags)...)
	if err := m.process.Start(); err != nil {
		return err
	}
	m.exited = make(chan error, 1)
	go func() { m.exited <- m.process.Wait() }()
	for deadline := time.After(2 * time.Minute); m.Exec("SELECT 1") != nil; {
		select {
		case err := <-m.exited:
			m.exited = nil
			return fmt.Errorf("MySQL has exited: %w\n%s", err, m.log())
		case <-deadline:
			return fmt.Errorf("MySQL does not answer:\n%s", m.log())
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

// Restart shuts the server down cleanly and starts it again.
func (m *MySQL) Restart() error {
	if err := m.Exec("SHUTDOWN"); err != nil {
		return err
	}
	<-m.exited
	return m.start()
}

// Stop kills the server and removes its files.
func (m *MySQL) Stop() error {
	if m.exited != nil {
		_ = m.process.Process.Kill() // fails only if it has exited
		<-m.exited
	}
	return os.RemoveAll(m.folder)
}

// Connect opens a session as root.
func (m *MySQL) Connect() (*client.Conn, error) {
	conn, err := client.Connect(net.JoinHostPort("127.0.0.1", strconv.Itoa(m.Port)), "root", "", "")
	if err == nil {
		_, err = conn.Execute("SET NAMES utf8mb4")
	}
	return conn, err
}

// Exec runs statements in one session, as root.
func (m *MySQL) Exec(statements ...string) error {
	conn, err := m.Connect()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Quit() }()
	for _, statement := range statements {
		if _, err := conn.Execute(statement); err != nil {
			return fmt.Errorf("%.200s: %w", statement, err)
		}
	}
	return nil
}

// Sequence returns the start of a query in which the table "numbers" has a column n from 1 to count.
func Sequence(count int) string {
	return fmt.Sprintf(`WITH RECURSIVE thousand (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM thousand WHERE i < 999),
		numbers (n) AS (SELECT 1 + a.i + 1000 * b.i + 1000000 * c.i FROM thousand c, thousand b, thousand a
			WHERE c.i <= %[1]d DIV 1000000 AND b.i <= %[1]d DIV 1000 AND a.i + 1000 * b.i + 1000000 * c.i < %[1]d) `, count)
}
