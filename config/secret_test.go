package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASecretsPlaceholdersAreReplacedOrRefusedByName(t *testing.T) {
	const secret = "a secret of thirty-two characters"
	t.Setenv("SECRET", secret)
	t.Setenv("SHORT", "hunter2")
	t.Setenv("EMPTY", "")
	saved := func(content string) string {
		file := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return "{file." + file + "}"
	}
	for written, want := range map[string]string{
		"{env.SECRET}":                        secret,
		"{env.SHORT} and {env.SECRET}":        "hunter2 and " + secret,
		saved(secret + "\n"):                  secret,
		saved("\uFEFF" + secret + "\r\n"):     secret,
		`{braces} \{that} stay {as they are}`: `{braces} \{that} stay {as they are}`,
		"{env.SHORT}":                         "error: secret must be text of 32 characters or more",
		"{env.EMPTY}":                         "error: secret: {env.EMPTY} is unset",
		secret + "{env.UNSET}":                "error: secret: {env.UNSET} is unset",
		"{file./no/such/file}":                "error: secret: {file./no/such/file} is unset",
		"{http.request.uri.path.file.name}":   "error: secret: only {env.NAME} and {file.PATH}",
	} {
		option := &Recover{Secret: written}
		got, err := option.ExpandedSecret()
		if checkErr := option.check(); checkErr != nil {
			err = checkErr
		}
		if err != nil {
			got = fmt.Sprint("error: ", err)
		}
		if got != want && (err == nil || !strings.HasPrefix(got, want)) {
			t.Errorf("%s: got %q, want %q", written, got, want)
		}
	}
}
