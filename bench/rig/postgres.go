package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is a throw-away server on a loopback port. Beside the superuser it has the role User, which may log in and
// replicate, and needs its Password.
type Postgres struct {
	Port int
	// Version is the major version.
	Version int

	prefix, folder string
	settings       []string
	process        *Process
}

// PostgresVersion is the major version that JETCDC_TEST_POSTGRES names, or else 18.
func PostgresVersion() (int, error) {
	version, err := strconv.Atoi(cmp.Or(os.Getenv("JETCDC_TEST_POSTGRES"), "18"))
	if err != nil {
		return 0, errors.New("JETCDC_TEST_POSTGRES is no major version such as 15")
	}
	return version, nil
}

// postgresTool has PostGIS only with 18, for which conda-forge builds it.
func postgresTool(version int) Tool {
	packages := []string{fmt.Sprint("postgresql=", version)}
	if version == 18 {
		packages = append(packages, "postgis=3.6")
	}
	return Tool{
		Name: "postgres", Environment: fmt.Sprint("postgres-", version), Packages: packages,
		Probe: []string{"--version"}, Expect: fmt.Sprintf(") %d.", version), RefusesRoot: true,
	}
}

func newPostgres(settings []string) (p *Postgres, err error) {
	p = &Postgres{settings: settings}
	if p.Version, err = PostgresVersion(); err != nil {
		return nil, err
	}
	if p.prefix, err = postgresTool(p.Version).Prefix(); err != nil {
		return nil, err
	}
	if p.folder, err = os.MkdirTemp("", "jetcdc-postgres-"); err != nil {
		return nil, err
	}
	return p, handOver(p.folder)
}

const nobody = 65534

// handOver gives a file to the user that the server runs as.
func handOver(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

// WriteFile puts a file into the server's data folder.
func (p *Postgres) WriteFile(name string, content []byte) error {
	path := filepath.Join(p.Data(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	return handOver(path)
}

// StartPostgres makes a new server with logical decoding, and with further settings such as "wal_level=replica".
func StartPostgres(settings ...string) (*Postgres, error) {
	p, err := newPostgres(settings)
	if err != nil {
		return nil, err
	}
	const access = "host all,replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
	err = p.run("initdb", "--pgdata", p.Data(), "--username", "postgres", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	if err == nil {
		err = p.WriteFile("pg_hba.conf", []byte(access))
	}
	if err == nil {
		err = p.startOnFreePort()
	}
	if err == nil {
		err = p.Exec("postgres", fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s'", User, Password))
	}
	if err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

// StartStandby makes a server that follows this one through a physical slot, under whose name it also connects.
func (p *Postgres) StartStandby(slot, database string, settings ...string) (*Postgres, error) {
	standby, err := newPostgres(settings)
	if err != nil {
		return nil, err
	}
	err = standby.run("pg_basebackup", "--pgdata", standby.Data(), "--write-recovery-conf", "--create-slot", "--slot", slot, "--checkpoint", "fast", "--no-sync",
		"--dbname", p.URL(database)+"&application_name="+slot)
	if err == nil {
		err = standby.startOnFreePort()
	}
	if err != nil {
		return nil, errors.Join(err, standby.Stop())
	}
	return standby, nil
}

// Data is the server's data folder.
func (p *Postgres) Data() string { return filepath.Join(p.folder, "data") }

// Program returns the path of one of the server's programs, such as psql.
func (p *Postgres) Program(name string) string { return filepath.Join(p.prefix, "bin", name) }

func (p *Postgres) command(program string, arguments ...string) *exec.Cmd {
	cmd := Command(p.Program(program), arguments...)
	cmd.Dir = p.folder
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (p *Postgres) run(program string, arguments ...string) error {
	if output, err := p.command(program, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s has failed: %w\n%s", program, err, output)
	}
	return nil
}

func (p *Postgres) startOnFreePort() (err error) {
	if p.Port, err = FreePort(); err != nil {
		return err
	}
	return p.Start()
}

// Start starts a server that was shut down, with further settings for this start only.
func (p *Postgres) Start(settings ...string) (err error) {
	arguments := []string{"-D", p.Data(), "-p", strconv.Itoa(p.Port)}
	for _, setting := range slices.Concat([]string{
		"listen_addresses=127.0.0.1", "unix_socket_directories=", "password_encryption=scram-sha-256", "fsync=off", "dynamic_shared_memory_type=mmap", "wal_level=logical",
		"max_connections=300", "max_prepared_transactions=4", "max_replication_slots=200", "max_wal_senders=100",
	}, p.settings, settings) {
		arguments = append(arguments, "-c", setting)
	}
	if p.process, err = StartProcess(p.command("postgres", arguments...), filepath.Join(p.folder, "log")); err != nil {
		return err
	}
	for deadline := time.Now().Add(2 * time.Minute); p.Exec("postgres", "SELECT 1") != nil; time.Sleep(20 * time.Millisecond) {
		if p.process.HasExited() || time.Now().After(deadline) {
			return fmt.Errorf("PostgreSQL does not answer:\n%s", p.Log())
		}
	}
	return nil
}

// Log is what the server has printed since its last start.
func (p *Postgres) Log() string { return p.process.Output() }

// ShutDown ends the server cleanly, and keeps its files.
func (p *Postgres) ShutDown() { p.end(syscall.SIGINT) }

// Crash ends the server without a checkpoint, and keeps its files.
func (p *Postgres) Crash() { p.end(syscall.SIGQUIT) }

func (p *Postgres) end(signal syscall.Signal) {
	if p.process != nil {
		p.process.Signal(signal)
		<-p.process.Exited
	}
}

// Stop ends the server and removes its files.
func (p *Postgres) Stop() error {
	p.Crash()
	return os.RemoveAll(p.folder)
}

// URL is the superuser's way into a database whose name needs no escapes.
func (p *Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable&client_encoding=UTF8", p.Port, database)
}

// Connect opens a session as the superuser.
func (p *Postgres) Connect(database string) (*pgconn.PgConn, error) {
	return pgconn.Connect(context.Background(), p.URL(database))
}

// Exec runs statements in one session, as the superuser.
func (p *Postgres) Exec(database string, statements ...string) error {
	_, err := p.Query(database, statements...)
	return err
}

// Query is Exec that returns the rows of the last statement as text, with "" for NULL.
func (p *Postgres) Query(database string, statements ...string) (rows [][]string, err error) {
	conn, err := p.Connect(database)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(context.Background()) }()
	var results []*pgconn.Result
	for _, statement := range statements {
		if results, err = conn.Exec(context.Background(), statement).ReadAll(); err != nil {
			return nil, fmt.Errorf("%.200s: %w", statement, err)
		}
	}
	if len(results) == 0 {
		return nil, nil
	}
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
