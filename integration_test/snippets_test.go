package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/js"
)

// documentedSnippet returns the first block in a language on docs/callers.md.
func documentedSnippet(t *testing.T, language string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/callers.md")
	must(t, err)
	_, block, _ := strings.Cut(string(page), "```"+language+"\n")
	snippet, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatalf("docs/callers.md has no %s block", language)
	}
	return snippet
}

// snippetCommand runs the page's snippet for the newest SDK, with the program that calls it.
func snippetCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	directory := t.TempDir()
	write := func(name, content string) string {
		file := filepath.Join(directory, name)
		must(t, os.WriteFile(file, []byte(content), 0o600))
		return file
	}
	if strings.HasPrefix(newestSDK, "js") {
		program, err := js.Command(testContext(t), "snippet.js", append([]string{write("snippet.mjs", documentedSnippet(t, "js"))}, args...)...)
		must(t, err)
		return program
	}
	const head = `package main; import ("errors"; "github.com/a2aproject/a2a-go/v2/a2a"; "github.com/a2a-failure/caddy-a2a-failure/classify");`
	caller, err := os.ReadFile("testdata/snippet/main.go")
	must(t, err)
	files := []string{"run", write("main.go", string(caller)), write("snippet.go", head+documentedSnippet(t, "go"))}
	return exec.CommandContext(t.Context(), "go", append(files, args...)...)
}

func TestSDKSnippetReadsTheClassWhereverItIs(t *testing.T) {
	t.Parallel()
	const (
		overloaded = `"error":{"code":-32603,"message":"overloaded"`
		errorInfo  = `{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"HALTED","domain":"a2a-rust.com"}`
	)
	cases := map[string]struct{ status, failure, want string }{
		"failed":          {status: failedStatus(outOfCredit, ""), want: "budget-exhausted"},
		"working":         {status: `{"state":"TASK_STATE_WORKING"}`},
		"no-data":         {failure: overloaded + `}`, want: "transient"},
		"list":            {failure: overloaded + `,"data":[` + errorInfo + `]}`, want: "policy-refusal"},
		"lone-error-info": {failure: overloaded + `,"data":` + errorInfo + `}`, want: "policy-refusal"},
		"object":          {failure: overloaded + `,"data":{"stack":"at main"}}`, want: "transient"},
		"typed":           {failure: `"error":{"code":-32001,"message":"no"}`, want: "invalid-request"},
		"string":          {failure: overloaded + `,"data":"a text has no place for a class"}`},
	}
	proxy := inProcess(t, site("", startMock(t, func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			ID     json.RawMessage
			Method string
			Params struct{ ID string }
		}
		if json.NewDecoder(r.Body).Decode(&call) != nil {
			_, _ = io.WriteString(w, strings.Replace(plainCard, `"streaming":false`, `"streaming":true`, 1))
			return
		}
		c, format, contentType := cases[call.Params.ID], `{"jsonrpc":"2.0","id":%s,%s}`, "application/json"
		task := `{"id":"t","contextId":"c","status":` + c.status + `}`
		if call.Method != "GetTask" {
			task, format, contentType = `{"task":`+task+`}`, "data: "+format+"\n\n", "text/event-stream"
		}
		w.Header().Set("Content-Type", contentType)
		_, _ = fmt.Fprintf(w, format, call.ID, cmp.Or(c.failure, `"result":`+task))
	})))

	ids := slices.Sorted(maps.Keys(cases))
	var want strings.Builder
	for _, id := range ids {
		fmt.Fprintf(&want, "\"%s: %s, %[2]s\"\n", id, cases[id].want)
	}
	output, err := snippetCommand(t, append([]string{proxy.url}, ids...)...).CombinedOutput()
	equal(t, "the classes by get and by stream", string(output), want.String())
	must(t, err)
}
