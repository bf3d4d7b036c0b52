// Package statements has the SQL that SQLite and PostgreSQL share. Both keep every item in one table, under its path.
//
// Each statement is atomic by itself, so neither store needs a transaction for a compare-and-swap. Start with [Swap].
package statements

import (
	"path"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Statement is SQL with its arguments.
type Statement struct {
	SQL       string
	Arguments []any
}

// Get gives one row, whose value is NULL if there is no such item.
func Get(key task.Key) Statement {
	return Statement{`SELECT (SELECT value FROM a2a_failure_items WHERE key = $1)`, []any{key.Path()}}
}

// Swap changes one row if the key's value is still old, and otherwise none. expires is the item's expiry in the database's own type.
func Swap[Time any](key task.Key, old, value []byte, expires Time) Statement {
	switch {
	case value == nil:
		return Statement{`DELETE FROM a2a_failure_items WHERE key = $1 AND value = $2`, []any{key.Path(), old}}
	case old == nil:
		return Statement{`INSERT INTO a2a_failure_items (key, value, expires) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, []any{key.Path(), value, expires}}
	}
	return Statement{`UPDATE a2a_failure_items SET value = $1, expires = $2 WHERE key = $3 AND value = $4`, []any{value, expires, key.Path(), old}}
}

// Delete changes one row if there is such an item.
func Delete(key task.Key) Statement {
	return Statement{`DELETE FROM a2a_failure_items WHERE key = $1`, []any{key.Path()}}
}

// List gives the rows that [Listed] reads.
func List(after task.Key, limit int) Statement {
	end := task.Dir(after.Name, after.Kind) + "0" // The zero is the character after the slash.
	return Statement{`SELECT key, value FROM a2a_failure_items WHERE key > $1 AND key < $2 ORDER BY key LIMIT $3`, []any{after.Path(), end, limit}}
}

// Rows is a query's result, in either driver.
type Rows interface {
	Next() bool
	Scan(columns ...any) error
	Err() error
}

// Listed reads the result of [List].
func Listed(rows Rows) (items []task.Listed, err error) {
	for rows.Next() {
		var key string
		var value []byte
		if err := rows.Scan(&key, &value); err != nil {
			return nil, err
		}
		items = append(items, task.Listed{Digest: path.Base(key), Value: value})
	}
	return items, rows.Err()
}

// SweepBatch is the most rows that one statement of a sweep deletes, so that it keeps no other write waiting for long.
const SweepBatch = 1000
