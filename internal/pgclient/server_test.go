package pgclient

import (
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/internal/remote"
)

func TestWhatKeepsASessionFromOpening(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs PostgreSQL")
	}
	running, err := rig.StartPostgres("DateStyle=German")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = running.Stop() }()
	t.Setenv("PGDATABASE", "elsewhere")
	t.Setenv("PGOPTIONS", "-c nothing=1")
	connect := func(edit func(*Server)) (*Server, error) {
		s := &Server{Product: "PostgreSQL", Host: "127.0.0.1", Port: running.Port, User: rig.User, Password: rig.Password, Database: "postgres"}
		s.TLS.Options()
		edit(s)
		if err := s.Load(); err != nil {
			return s, err
		}
		conn, err := s.Connect(t.Context(), nil)
		if err == nil {
			if style := conn.ParameterStatus("DateStyle"); !strings.HasPrefix(style, "ISO") {
				t.Errorf("dates are spelled %s", style)
			}
			Close(conn)
		}
		return s, err
	}
	for remedy, edit := range map[string]func(*Server){
		"check username and password":   func(s *Server) { s.Password = "an0ther" },
		`has no database "nowhere"`:     func(s *Server) { s.Database = "nowhere" },
		"check jdbc.properties.sslmode": func(s *Server) { s.TLS.Mode = Require },
		"give the port under port":      func(s *Server) { s.Host = "127.0.0.1:5432" },
	} {
		if s, err := connect(edit); err == nil || remote.IsTransient(err) || !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), s.Password) {
			t.Errorf("got %v, want %s", err, remedy)
		}
	}
	known, err := connect(func(*Server) {})
	if err != nil {
		t.Fatal(err)
	}
	running.ShutDown()
	if _, err := known.Connect(t.Context(), nil); !remote.IsTransient(err) {
		t.Errorf("an outage is %v", err)
	}
	if _, err := connect(func(*Server) {}); remote.IsTransient(err) || !strings.Contains(err.Error(), "check its host and port") {
		t.Errorf("a server that has never answered is %v", err)
	}
}
