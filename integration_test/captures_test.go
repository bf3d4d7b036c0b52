package integration

import (
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

var capturesDirectory = flag.String("captures", "testdata/captures", "where the recorded exchanges are")

// capture is an exchange recorded between a client and an agent on an official SDK.
type capture struct {
	Operation string
	// Note is set if the agent cut the connection.
	Note    string
	Request struct {
		Method, Path, Body string
		Headers            map[string]string
	}
	Response struct {
		Status  int
		Body    string
		Headers map[string]string
	}
}

func (c *capture) replay(w http.ResponseWriter) {
	for name, value := range c.Response.Headers {
		if name = http.CanonicalHeaderKey(name); name != "Content-Length" && name != "Transfer-Encoding" {
			w.Header().Set(name, value)
		}
	}
	w.WriteHeader(c.Response.Status)
	_, _ = io.WriteString(w, c.Response.Body)
	if c.Note != "" {
		cut(w)
	}
}

// cut breaks the connection after what has been written.
func cut(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

const (
	anyClass      = `"a2a-rust\.com/failure":"[a-z-]+"`
	quotedURI     = `"https://a2a-rust\.com/extensions/failure/v1"`
	classMap      = `\{` + anyClass + `\}`
	newErrorInfo  = `\{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"[A-Z_]+","domain":"a2a-protocol.org","metadata":` + classMap + `\}`
	madeUpMessage = `\{"messageId":"[-0-9a-f]{36}",("kind":"message",)?"role":"(agent|ROLE_AGENT)","(parts|content)":\[\{("kind":"text",)?"text":"The task failed\."\}\],` +
		`"metadata":` + classMap + `,"extensions":\[` + quotedURI + `\]\}`
)

// The only things that the module may insert, and put in place of a null.
var (
	insertion = regexp.MustCompile(`^,?(` + anyClass + `|` + quotedURI + `|"(metadata|data)":` + classMap + `|"extensions":\[` + quotedURI + `\]|` +
		`"message":` + madeUpMessage + `|"(data|details)":\[` + newErrorInfo + `\]|` + newErrorInfo + `)`)
	forNull = regexp.MustCompile(`^(` + classMap + `|\[` + newErrorInfo + `\])`)
)

// onlyAdded reports whether removing the module's additions from got gives want.
func onlyAdded(got, want string) bool {
	same := 0
	for same < len(got) && same < len(want) && got[same] == want[same] {
		same++
	}
	if same == len(got) {
		return same == len(want)
	}
	got, want = got[same:], want[same:]
	if rest, wasNull := strings.CutPrefix(want, "null"); wasNull {
		return forNull.MatchString(got) && onlyAdded(got[len(forNull.FindString(got)):], rest)
	}
	return insertion.MatchString(got) && onlyAdded(got[len(insertion.FindString(got)):], want)
}

type wireStatus struct {
	State   string
	Message struct {
		Metadata   map[string]string
		Extensions []string
	}
}

// wireMessage has every place where an answer keeps a status or an error.
type wireMessage struct {
	Result, Task, StatusUpdate, Error *wireMessage
	Tasks                             []wireMessage
	Status, Message, Data, Details    json.RawMessage
}

// classes returns the class on each failed status and error, or "" where it is missing.
func (m *wireMessage) classes(isError bool) (found []string) {
	if m == nil {
		return nil
	}
	if isError && m.Error == nil {
		return []string{m.errorClass()}
	}
	var status wireStatus
	if json.Unmarshal(m.Status, &status) == nil && strings.HasSuffix(strings.ToLower(status.State), "failed") {
		class := status.Message.Metadata[classKey]
		if len(status.Message.Extensions) != 1 || status.Message.Extensions[0] != extensionURI {
			class = ""
		}
		found = append(found, class)
	}
	for _, inner := range []*wireMessage{m.Result, m.Task, m.StatusUpdate} {
		found = append(found, inner.classes(false)...)
	}
	for _, task := range m.Tasks {
		found = append(found, task.classes(false)...)
	}
	return append(found, m.Error.classes(true)...)
}

func (m *wireMessage) errorClass() string {
	if data := gjson.ParseBytes(m.Data); data.IsObject() {
		return data.Map()[classKey].Str
	}
	for _, list := range []json.RawMessage{m.Data, m.Details} {
		var details []struct{ Metadata map[string]string }
		if json.Unmarshal(list, &details) == nil && len(details) > 0 {
			return details[0].Metadata[classKey]
		}
	}
	return ""
}

// classesIn reads a JSON body or an event stream as a client would.
func classesIn(t testing.TB, body string, status int) (found []string) {
	t.Helper()
	read := func(text string, isError bool) {
		var message wireMessage
		if err := json.Unmarshal([]byte(text), &message); err != nil {
			t.Fatalf("%v in %.500q", err, text)
		}
		found = append(found, message.classes(isError)...)
	}
	if strings.HasPrefix(body, "{") {
		read(body, status >= http.StatusBadRequest)
		return found
	}
	for event := range strings.SplitSeq(strings.ReplaceAll(body, "\r\n", "\n"), "\n\n") {
		var data strings.Builder
		for line := range strings.Lines(event) {
			if text, ok := strings.CutPrefix(line, "data:"); ok {
				data.WriteString(text)
			}
		}
		if data.Len() > 0 {
			read(data.String(), strings.Contains(event, "event: error\n"))
		}
	}
	return found
}

func TestCapturesGainClassesAndNothingElse(t *testing.T) { testCaptures(t, inSubprocess) }

func TestCapturesInProcess(t *testing.T) { testCaptures(t, inProcess) }

func testCaptures(t *testing.T, start siteStarter) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(*capturesDirectory, "*", "*.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no captures: %v", err)
	}
	captures := make([]capture, len(files))
	for i, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		must(t, json.Unmarshal(content, &captures[i]))
	}
	proxy := start(t, site("name captures", startMock(t, func(w http.ResponseWriter, r *http.Request) {
		i, _ := strconv.Atoi(r.Header.Get("Capture"))
		captures[i].replay(w)
	})))

	for i, c := range captures {
		t.Run(filepath.Base(filepath.Dir(files[i]))+"/"+filepath.Base(files[i]), func(t *testing.T) {
			headers := []string{"Capture", strconv.Itoa(i), "A2A-Extensions", extensionURI}
			for name, value := range c.Request.Headers {
				if !strings.EqualFold(name, "Host") {
					headers = append(headers, name, value)
				}
			}
			c.verify(t, do(t, c.Request.Method, proxy.url+c.Request.Path, c.Request.Body, headers...), proxy.url)
		})
	}
	equal(t, "calls were counted", proxy.metric("calls_total", "captures") > 0, true)
	equal(t, "messages passed through", proxy.metric("passed_through_total", "captures"), 0)
}

func (c *capture) verify(t *testing.T, got reply, proxyURL string) {
	original := c.Response.Body
	equal(t, "status", got.StatusCode, c.Response.Status)
	if strings.Contains(c.Operation, "card") && strings.Contains(original, `"skills"`) {
		contains(t, got.body, `"uri":"`+extensionURI+`"`, `"`+proxyURL)
		return
	}
	before, after := classesIn(t, original, got.StatusCode), classesIn(t, got.body, got.StatusCode)
	switch {
	case c.Note != "":
		// The stream ends with one whole error event of ours.
		added, ok := strings.CutPrefix(got.body, original)
		equal(t, "starts with what the agent sent", ok, true)
		equal(t, "classes", strings.Join(classesIn(t, added, http.StatusOK), " "), "internal")
		contains(t, added, `"outcome":"unknown"`)
	case len(before) == 0:
		equal(t, "body", got.body, original)
		equal(t, "Failure-Class", got.Header.Get("Failure-Class"), "")
	default:
		equal(t, "failures", len(after), len(before))
		for _, class := range after {
			equal(t, "has a class in its place: "+got.body, class != "", true)
		}
		if !onlyAdded(got.body, original) {
			t.Errorf("more than a class was changed:\n got %s\nwant %s", got.body, original)
		}
		if strings.Contains(original, "rate_limit_exceeded") && c.Operation != "list" {
			equal(t, "class of a rate limit", after[len(after)-1], "transient")
		}
		if strings.HasPrefix(original, "{") && c.Operation != "list" {
			equal(t, "Failure-Class", got.Header.Get("Failure-Class"), after[0])
		}
	}
}
