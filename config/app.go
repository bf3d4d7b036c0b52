package config

import (
	"errors"
	"fmt"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
)

// App is the global option a2a_failure, which is `apps.a2a_failure` in JSON.
type App struct {
	// The store of every directive that names no `storage` of its own. If omitted,
	// that is Caddy's file storage.
	Store *Store `json:"store,omitempty"`
}

// Store is a database that several Caddys share.
type Store struct {
	// The kind of database: `postgres`.
	Driver string `json:"driver"`

	// Where it is, as in `postgres://user:password@host:5432/database`. It may
	// have any parameter that pgx takes, and what it lacks comes from `PGPASSWORD` and the like.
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
