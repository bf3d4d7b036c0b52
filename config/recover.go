package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"
)

// DefaultKeep is how long a record lasts unless `keep` says otherwise.
const DefaultKeep = 720 * time.Hour

const minSecretLength = 32

// Recover runs a task again if it fails as `transient` after the caller has learned its id, as in
// a stream or when the caller polls. The caller keeps that id, and the handler stores a record
// that leads from the id to the new run.
type Recover struct {
	// The folder of this handler's own SQLite store, as a `file_system` storage module. Other
	// modules are refused. Default: the `store` of the `a2a_failure` app, or else an SQLite
	// store in Caddy's own file storage.
	Storage json.RawMessage `json:"storage,omitempty" caddy:"namespace=caddy.storage inline_key=module"`

	// A secret of at least 32 characters. It encrypts the requests that are stored so that a polled
	// task can be run again. Write it as `{env.NAME}` or `{file.PATH}` to keep it out of the
	// configuration. If omitted, those requests stay in memory, so a polled task can be run again
	// only by the process that first took it.
	Secret string `json:"secret,omitempty"`

	// How long a task's record is kept after its last change. After that, the caller's id
	// leads to the failed first run. Default: `720h`.
	Keep caddy.Duration `json:"keep,omitempty"`

	// RE2 regular expressions for status texts that only report progress. A text that ends in an
	// ellipsis always counts as progress. Any other text from the agent may report work
	// that is already done, and so prevents a new run.
	Progress []string `json:"progress,omitempty"`
}

// check never quotes the secret.
func (r *Recover) check() error {
	if r == nil {
		return nil
	}
	hasPlaceholder, err := checkPlaceholders(r.Secret)
	switch {
	case err != nil:
		return fmt.Errorf("secret: %w", err)
	case !hasPlaceholder && !isUsableSecret(r.Secret):
		return errShortSecret
	case r.Keep < 0:
		return errors.New("keep must be a positive duration, such as 720h")
	}
	_, err = r.ProgressPatterns()
	return err
}

var errShortSecret = errors.New("secret must be text of 32 characters or more")

func isUsableSecret(secret string) bool {
	return secret == "" || utf8.ValidString(secret) && utf8.RuneCountInString(secret) >= minSecretLength
}

// ExpandedSecret returns `secret` with its placeholders replaced.
func (r *Recover) ExpandedSecret() (string, error) {
	secret, err := expandSecret(r.Secret)
	if err != nil {
		return "", fmt.Errorf("secret: %w", err)
	}
	if !isUsableSecret(secret) {
		return "", errShortSecret
	}
	return secret, nil
}

// ProgressPatterns compiles `progress`.
func (r *Recover) ProgressPatterns() (patterns []*regexp.Regexp, err error) {
	for _, text := range r.Progress {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return nil, fmt.Errorf("progress is not a regular expression: %w", err)
		}
		if text == "" {
			return nil, errors.New("progress is empty, and so would match every text")
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// KeepTime returns `keep`, or its default.
func (r *Recover) KeepTime() time.Duration { return cmp.Or(time.Duration(r.Keep), DefaultKeep) }
