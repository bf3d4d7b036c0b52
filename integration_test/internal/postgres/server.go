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
	if err := s.takePortAndFolder(); err != nil {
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
	passwordFile, err := s.writeFile("password", s.Password)
	if err != nil {
		return err
	}
	output, err := s.command(ctx, "initdb", "--username", role, "--pwfile", passwordFile, "--auth", "scram-sha-256",
		"--encoding", "UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

// NewStandby copies a server that is running into a second one, which follows the first once it is started.
func (s *Server) NewStandby(ctx context.Context) (*Server, error) {
	standby := &Server{Password: s.Password, programs: s.programs, account: s.account}
	err := standby.takePortAndFolder()
	if err != nil {
		return nil, err
	}
	output, err := standby.command(ctx, "pg_basebackup", "--dbname", s.URL, "--write-recovery-conf", "--checkpoint", "fast", "--no-sync").CombinedOutput()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("pg_basebackup: %w\n%s", err, output), standby.Remove())
	}
	return standby, nil
}

// Address is the server's host and port.
func (s *Server) Address() string { return "127.0.0.1:" + s.port }

func (s *Server) takePortAndFolder() error {
	ports, err := caddy.FreePorts(1)
	if err != nil {
		return err
	}
	s.port = ports[0]
	s.URL = s.URLOf("postgres")
	s.dir, err = os.MkdirTemp("", "postgres-")
	if err != nil {
		return err
	}
	return s.giveToAccount(s.dir)
}

func (s *Server) giveToAccount(file string) error {
	if s.account == nil {
		return nil
	}
	return os.Chown(file, int(s.account.Uid), int(s.account.Gid))
}

func (s *Server) writeFile(name, content string) (file string, err error) {
	file = filepath.Join(s.dir, name)
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		return "", err
	}
	return file, s.giveToAccount(file)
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
	return s.run(ctx, s.command(context.WithoutCancel(ctx), "postgres", args...))
}

// run starts the server's process, and waits until it takes connections.
func (s *Server) run(ctx context.Context, cmd *exec.Cmd) error {
	var log strings.Builder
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
		return fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, &log)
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
