// Package postgres runs a throwaway PostgreSQL server on a free loopback port.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const role = "a2a"

// Server keeps its port and its data from one start to the next.
type Server struct {
	// URL leads to the database "postgres", and has Password in it.
	URL, Password string

	programs, dir, port string
	account             *syscall.Credential
	// process is nil while the server is stopped.
	process *os.Process
	exited  chan struct{}
}

// New makes the files of a server, and does not start it.
func New(ctx context.Context) (s *Server, err error) {
	s = &Server{Password: rand.Text()}
	s.programs, err = findPrograms()
	if err != nil {
		return nil, err
	}
	s.account, err = serverAccount()
	if err != nil {
		return nil, err
	}
	ports, err := caddy.FreePorts(1)
	if err != nil {
		return nil, err
	}
	s.port = ports[0]
	s.URL = s.URLOf("postgres")
	s.dir, err = os.MkdirTemp("", "postgres-")
	if err != nil {
		return nil, err
	}
	if err := s.initialize(ctx); err != nil {
		return nil, errors.Join(err, s.Remove())
	}
	return s, nil
}

// URLOf returns the URL of a database on the server.
func (s *Server) URLOf(database string) string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%s/%s?sslmode=disable", role, s.Password, s.port, database)
}

func (s *Server) initialize(ctx context.Context) error {
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(s.Password), 0o600); err != nil {
		return err
	}
	if s.account != nil {
		uid := int(s.account.Uid)
		gid := int(s.account.Gid)
		if err := errors.Join(os.Chown(passwordFile, uid, gid), os.Chown(s.dir, uid, gid)); err != nil {
			return err
		}
	}
	output, err := s.command(ctx, "initdb", "--username", role, "--pwfile", passwordFile, "--auth", "scram-sha-256",
		"--encoding", "UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.programs, program), append([]string{"-D", "data"}, args...)...) //nolint:gosec // It is one of PostgreSQL's programs.
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account}
	return cmd
}

// Start waits until the server takes connections. Each setting is name=value, and lasts until Stop.
func (s *Server) Start(ctx context.Context, settings ...string) error {
	args := []string{"-h", "127.0.0.1", "-p", s.port, "-k", ""}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	var log strings.Builder
	cmd := s.command(context.WithoutCancel(ctx), "postgres", args...)
	exited := make(chan struct{})
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.process = cmd.Process
	s.exited = exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // An early exit is reported below, with the log.
	}()
	for ticks := time.Tick(20 * time.Millisecond); ; {
		err := s.Exec(ctx, "SELECT")
		if err == nil {
			return nil
		}
		select {
		case <-ticks:
			continue
		case <-exited:
		case <-ctx.Done():
		}
		s.Stop()
		return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, &log)
	}
}

// Stop ends the server as a crash would, so the next start replays its log. It does nothing to one that is stopped.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT) // It may have ended by itself.
		<-s.exited
		s.process = nil
	}
}

// Restart is Stop and Start.
func (s *Server) Restart(ctx context.Context, settings ...string) error {
	s.Stop()
	return s.Start(ctx, settings...)
}

// Remove stops the server and deletes its files.
func (s *Server) Remove() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}

// Exec runs statements on a connection of their own.
func (s *Server) Exec(ctx context.Context, statements string) error {
	conn, err := pgx.Connect(ctx, s.URL)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}

// Count returns the one number that a query gives.
func (s *Server) Count(ctx context.Context, query string) (count int, err error) {
	conn, err := pgx.Connect(ctx, s.URL)
	if err != nil {
		return 0, err
	}
	err = conn.QueryRow(ctx, query).Scan(&count)
	return count, errors.Join(err, conn.Close(ctx))
}
