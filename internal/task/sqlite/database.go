package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/poll"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/statements"
)

// FileName is the database's name, in the folder [task.Root] of a file storage.
const FileName = "store.sqlite"

// migrations take the tables from each version to the next. Add to the list, and never change an entry.
var migrations = []string{`
	CREATE TABLE a2a_failure_items (
		key     TEXT NOT NULL PRIMARY KEY,
		value   BLOB NOT NULL,
		expires INTEGER NOT NULL -- in Unix milliseconds
	);
	CREATE INDEX a2a_failure_items_expires ON a2a_failure_items (expires);`,
}

const (
	// busyLimit is how long another process may hold the lock for writing.
	busyLimit = 10 * time.Second
	// maxLogSize is what the write-ahead log is cut back to after a burst.
	maxLogSize = 16 << 20
	// connections allows for the two queues.
	connections = 2
)

// database is the file. Only the queues' goroutines wait for it.
type database struct {
	Options
	file string
	pool *sql.DB

	// opening is held while the tables are made and the files are taken in. isReady says that both are done.
	opening sync.Mutex
	isReady atomic.Bool

	// prepared has a *sql.Stmt for each statement's SQL.
	prepared sync.Map
}

func newDatabase(options Options) *database {
	file, _ := filepath.Abs(filepath.Join(options.Root, task.Root, FileName)) // Without a working directory, the file then fails to open.
	settings := url.Values{
		// With this mode SQLite never creates the file itself, which it would let others read.
		"mode":    {"rw"},
		"_txlock": {"immediate"},
		"_pragma": {fmt.Sprintf("busy_timeout(%d)", busyLimit.Milliseconds()), "synchronous(FULL)", "fullfsync(ON)", fmt.Sprintf("journal_size_limit(%d)", maxLogSize)},
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/"), RawQuery: settings.Encode()}
	pool, _ := sql.Open("sqlite", address.String()) // It fails only for an unknown driver.
	pool.SetMaxIdleConns(connections)
	return &database{Options: options, file: file, pool: pool}
}

func (d *database) exists() bool {
	_, err := os.Lstat(d.file)
	return !errors.Is(err, fs.ErrNotExist)
}

func (d *database) closeIdle() {
	d.pool.SetMaxIdleConns(0)
	d.pool.SetMaxIdleConns(connections)
}

// open makes the database ready. Unless mustCreate is set, it reports false for a store that has nothing and needs no file yet.
func (d *database) open(mustCreate bool) (isOpen bool, err error) {
	if d.isReady.Load() {
		return true, nil
	}
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.isReady.Load() {
		return true, nil
	}
	folders, err := d.foldersOfFiles()
	if err != nil || !mustCreate && len(folders) == 0 && !d.exists() {
		return false, err
	}
	err = d.create()
	if err == nil {
		err = d.migrate()
	}
	if err == nil {
		err = d.takeIn(folders)
	}
	d.isReady.Store(err == nil)
	return err == nil, err
}

func (d *database) create() error {
	if err := os.MkdirAll(filepath.Dir(d.file), 0o700); err != nil {
		return err
	}
	// A file that exists is not opened here, since closing it would drop this process's locks on it.
	file, err := os.OpenFile(d.file, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func (d *database) migrate() error {
	version, err := readVersion(d.pool.QueryRowContext)
	if err != nil || version == len(migrations) {
		return err
	}
	if err := d.useLog(); err != nil {
		return err
	}
	return d.transact(func(c *connection) error {
		// Another process may have got the lock first.
		version, err := readVersion(c.transaction.QueryRowContext)
		for ; err == nil && version < len(migrations); version++ {
			_, err = c.transaction.ExecContext(context.Background(), fmt.Sprintf("%s PRAGMA user_version = %d", migrations[version], version+1))
		}
		return err
	})
}

func readVersion(queryRow func(context.Context, string, ...any) *sql.Row) (version int, err error) {
	err = queryRow(context.Background(), "PRAGMA user_version").Scan(&version)
	if version < 0 || version > len(migrations) {
		return 0, fmt.Errorf("the database is of version %d, and this release knows only %d; upgrade it", version, len(migrations))
	}
	return version, err
}

// useLog lets reads go on during a write. SQLite does not wait for the lock that this change needs.
func (d *database) useLog() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), busyLimit)
	defer cancel()
	for range poll.Every(10 * time.Millisecond).Looks(ctx) {
		_, err = d.pool.ExecContext(context.Background(), "PRAGMA journal_mode = WAL")
		if !isBusy(err) || ctx.Err() != nil {
			break
		}
	}
	return err
}

// read leaves each job's result empty if there is no database.
func (d *database) read(jobs []*job) {
	isOpen, err := d.open(false)
	for _, next := range jobs {
		next.err = err
		if isOpen {
			next.err = next.work(&connection{database: d})
		}
	}
}

// write commits all jobs or none.
func (d *database) write(jobs []*job) {
	_, err := d.open(true)
	if err == nil {
		err = d.transact(func(c *connection) error {
			for _, next := range jobs {
				next.err = next.ctx.Err() // Its caller may have given up during the wait for the lock.
				if next.err != nil {
					continue
				}
				if err := next.work(c); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for _, next := range jobs {
		next.err = errors.Join(next.err, err)
	}
}

func (d *database) transact(work func(*connection) error) error {
	transaction, err := d.pool.BeginTx(context.Background(), nil)
	if err != nil {
		return err
	}
	if err := work(&connection{database: d, transaction: transaction}); err != nil {
		_ = transaction.Rollback() // After some errors SQLite has done that itself.
		return err
	}
	return transaction.Commit()
}

// connection runs the statements of a job. transaction is nil for a read.
type connection struct {
	database    *database
	transaction *sql.Tx
}

func (c *connection) prepare(text string) (*sql.Stmt, error) {
	if prepared, isKnown := c.database.prepared.Load(text); isKnown {
		return prepared.(*sql.Stmt), nil
	}
	prepared, err := c.database.pool.PrepareContext(context.Background(), text)
	if err == nil {
		c.database.prepared.Store(text, prepared)
	}
	return prepared, err
}

// exec returns how many rows a statement has changed.
func (c *connection) exec(statement statements.Statement) (int64, error) {
	prepared, err := c.prepare(statement.SQL)
	if err != nil {
		return 0, err
	}
	ctx := context.Background()
	result, err := c.transaction.StmtContext(ctx, prepared).ExecContext(ctx, statement.Arguments...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c *connection) query(statement statements.Statement, read func(*sql.Rows) error) error {
	prepared, err := c.prepare(statement.SQL)
	if err != nil {
		return err
	}
	rows, err := prepared.QueryContext(context.Background(), statement.Arguments...)
	if err != nil {
		return err
	}
	return errors.Join(read(rows), rows.Close())
}
