package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
)

// secretPlaceholder leaves any other braces alone, since a secret that is written out may have them.
var secretPlaceholder = regexp.MustCompile(`\{(env|file)\.[^{}]*\}`)

// checkPlaceholders reports whether a secret has a placeholder, so that its value can be checked only when it is loaded.
func checkPlaceholders(secret string) (hasPlaceholder bool, err error) {
	// A Caddyfile takes {file.name} for a shorthand of its own, whose text would become the secret.
	if strings.Contains(secret, "{http.") {
		return false, errors.New("only {env.NAME} and {file.PATH} can be used here; for a file in the working directory, write {file../NAME}")
	}
	return secretPlaceholder.MatchString(secret), nil
}

// expandSecret replaces each {env.NAME} and {file.PATH}. Its error names the placeholder, and never quotes a value.
func expandSecret(secret string) (expanded string, err error) {
	replacer := caddy.NewReplacer()
	expanded = secretPlaceholder.ReplaceAllStringFunc(secret, func(placeholder string) string {
		value, _ := replacer.GetString(strings.Trim(placeholder, "{}"))
		value = strings.TrimPrefix(value, "\uFEFF") // Some editors begin a file with a byte order mark.
		if value == "" {
			err = cmp.Or(err, fmt.Errorf("%s is unset, empty or unreadable", placeholder))
		}
		return value
	})
	return expanded, err
}
