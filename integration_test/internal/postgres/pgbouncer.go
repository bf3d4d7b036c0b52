package postgres

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
)

// StartPooler starts PgBouncer in transaction mode in front of a server. It has few connections, so that clients keep changing theirs.
// Of the result's methods, use only those that query, Stop and Remove.
func (s *Server) StartPooler(ctx context.Context) (*Server, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // Debian keeps it off a user's PATH.
	}
	if err != nil {
		return nil, fmt.Errorf("install PgBouncer, as with `apt-get install pgbouncer`: %w", err)
	}
	pooler := &Server{Password: s.Password, account: s.account}
	if err := pooler.takePortAndFolder(); err != nil {
		return nil, err
	}
	users, usersErr := pooler.writeFile("users", fmt.Sprintf("%q %q\n", role, s.Password))
	settings, err := pooler.writeFile("pgbouncer.ini", fmt.Sprintf(`[databases]
postgres = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`, s.port, pooler.port, users))
	if err == nil && usersErr == nil {
		cmd := exec.CommandContext(context.WithoutCancel(ctx), program, settings) //nolint:gosec // It is PgBouncer.
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account}
		err = pooler.run(ctx, cmd)
	}
	if err != nil || usersErr != nil {
		return nil, errors.Join(err, usersErr, pooler.Remove())
	}
	return pooler, nil
}
