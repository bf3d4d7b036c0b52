package config

import (
	"errors"
	"fmt"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
)

// App is the global option a2a_failure, which is `apps.a2a_failure` in JSON.
type App struct {
	// The database in which `a2a_failure` handlers keep their records, unless a handler names a
	// `storage` of its own. If omitted, they use an SQLite file in Caddy's file storage.
	Store *Store `json:"store,omitempty"`
}

// Store is a database that several Caddys share.
type Store struct {
	// The kind of database: `postgres`.
	Driver string `json:"driver"`

	// The database's URL, such as `postgres://user:password@host:5432/database`. It may have any
	// parameter that the pgx driver takes. Missing values come from `PGPASSWORD` and the other `PG` variables.
	// `{env.NAME}` and `{file.PATH}` are replaced, so that the password can stay out of the configuration.
	URL string `json:"url"`
}

// Check returns the first error in the configuration. It does not connect, and never quotes the URL.
func (a *App) Check() error {
	switch {
	case a.Store == nil:
		return nil
	case a.Store.Driver != "postgres":
		return errors.New("store: the only driver is postgres")
	}
	hasPlaceholder, err := checkPlaceholders(a.Store.URL)
	if err == nil && !hasPlaceholder {
		err = postgres.CheckURL(a.Store.URL)
	}
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
	return nil
}

// ExpandedURL returns `url` with its placeholders replaced.
func (s *Store) ExpandedURL() (string, error) {
	url, err := expandSecret(s.URL)
	if err != nil {
		return "", fmt.Errorf("store: %w", err)
	}
	return url, nil
}
