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

// Recover runs a failed task again after the caller has learned its id, and maps
// that id to the new run's.
type Recover struct {
	// A `file_system` storage module for this directive's records. No other module is safe
	// for them. Default: the global `store`, or else Caddy's own storage if that is on files.
	Storage json.RawMessage `json:"storage,omitempty" caddy:"namespace=caddy.storage inline_key=module"`

	// Seals saved sends, so that they may go into storage. At least 32 characters. Write it as
	// `{env.NAME}` or `{file.PATH}` to keep it out of the configuration.
	// If omitted, only the process that took a non-blocking send can run it again.
	Secret string `json:"secret,omitempty"`

	// How long an alias lasts after its last change. Default: `720h`.
	Keep caddy.Duration `json:"keep,omitempty"`

	// RE2 expressions for status texts that only report progress. A text that ends in an
	// ellipsis is progress too. Any other text of the agent's is output, and rules out
	// a new run as a tool call does.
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
