package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/tidwall/gjson"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

const marker = "xq7marker"

// secretForms hold the marker where a mask must find it.
var secretForms = []string{"sk-" + marker, "/srv/" + marker + "/app.py", "https://user:" + marker + "@example.com/", marker + ".corp.internal", "password=" + marker, "\n    at " + marker + " (a.js:1:2)\n"}

// planter adds a secret to each place where a failure has words.
type planter struct {
	*rand.Rand
	planted int
}

func (p *planter) secret() string {
	p.planted++
	return " " + secretForms[p.IntN(len(secretForms))] + " "
}

// object is decoded JSON, of no one shape.
type object = map[string]any

func member(owner object, name string) object {
	if _, isObject := owner[name].(object); !isObject {
		owner[name] = object{}
	}
	return owner[name].(object)
}

func (p *planter) plant(value any, isError bool) {
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			p.plant(element, false)
		}
	case object:
		state, _ := v["status"].(object)
		if _, isWrapped := v["error"].(object); isWrapped {
			p.plant(v["error"], true)
		} else if isError {
			p.plantInError(v)
		} else if strings.HasSuffix(strings.ToLower(fmt.Sprint(state["state"])), "failed") {
			p.plantInTask(v, state)
		}
		for _, name := range []string{"result", "task", "tasks", "statusUpdate"} {
			p.plant(v[name], false)
		}
	}
}

func (p *planter) plantInError(e object) {
	e["message"] = fmt.Sprint(e["message"], p.secret())
	for _, name := range []string{"data", "details"} {
		switch attached := e[name].(type) {
		case object:
			attached["cause"], attached["stack"] = object{"lines": []any{p.secret()}}, marker
		case []any:
			for _, detail := range attached {
				member(detail.(object), "metadata")["cause"] = p.secret()
			}
			e[name] = append(attached, object{"@type": "type.googleapis.com/google.rpc.DebugInfo", "detail": marker})
		}
	}
}

func (p *planter) plantInTask(task, status object) {
	member(task, "metadata")["last_error"] = p.secret()
	member(member(task, "metadata"), "run")["exception"] = object{"text": p.secret(), "stack": marker}
	message, hasMessage := status["message"].(object)
	if !hasMessage {
		return
	}
	member(message, "metadata")["note"] = p.secret()
	for _, name := range []string{"parts", "content"} {
		if parts, _ := message[name].([]any); len(parts) > 0 {
			part := parts[p.IntN(len(parts))].(object)
			part["text"], part["metadata"] = fmt.Sprint(part["text"], p.secret()), object{"note": p.secret()}
			message[name] = append(parts, object{"data": object{"note": p.secret()}})
		}
	}
	if history, isTask := task["history"].([]any); isTask {
		renamed := maps.Clone(message)
		renamed["messageId"] = "another"
		task["history"] = append(history, message, renamed)
	}
}

// plantIn keeps a stream's framing, but for events that were spread over several lines.
func (p *planter) plantIn(t *testing.T, body string, status int) string {
	plant := func(text string, isError bool) string {
		var message any
		must(t, json.Unmarshal([]byte(text), &message))
		p.plant(message, isError)
		planted, err := json.Marshal(message)
		must(t, err)
		return string(planted)
	}
	if strings.HasPrefix(body, "{") {
		return plant(body, status >= http.StatusBadRequest)
	}
	var planted strings.Builder
	for event := range strings.SplitSeq(strings.ReplaceAll(body, "\r\n", "\n"), "\n\n") {
		var data string
		for line := range strings.Lines(event) {
			if text, isData := strings.CutPrefix(line, "data:"); isData {
				data += text
			} else {
				planted.WriteString(strings.TrimSuffix(line, "\n") + "\n")
			}
		}
		if data != "" {
			planted.WriteString("data: " + plant(data, strings.Contains(event, "event: error\n")) + "\n\n")
		}
	}
	return planted.String()
}

func TestNoSecretInARecordedFailurePassesRedact(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/*/*/*.json")
	must(t, err)
	var replayed sync.Map
	upstream := startMock(t, func(w http.ResponseWriter, r *http.Request) {
		c, _ := replayed.Load(r.Header.Get("Capture"))
		c.(*capture).replay(w)
	})
	plain := inProcess(t, site("", upstream))
	proxies := []string{startCaddy(t, site("redact", upstream)).URL, startCaddy(t, site("redact all", upstream)).URL}
	failures := 0
	for i, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		for seed := range uint64(3) {
			c, p := new(capture), &planter{Rand: rand.New(rand.NewPCG(seed, uint64(i)))}
			must(t, json.Unmarshal(content, c))
			if strings.Contains(c.Operation, "card") || c.Response.Body == "" {
				continue
			}
			if planted := p.plantIn(t, c.Response.Body, c.Response.Status); p.planted > 0 {
				c.Response.Body, failures = planted, failures+1
			}
			name := fmt.Sprint(file, ", seed ", seed)
			replayed.Store(name, c)
			fetchFrom := func(url string) reply {
				headers := []string{"Capture", name, "A2A-Extensions", extensionURI}
				for header, value := range c.Request.Headers {
					headers = append(headers, header, value)
				}
				return do(t, c.Request.Method, url+c.Request.Path, c.Request.Body, headers...)
			}
			want := fetchFrom(plain.url)
			for _, url := range proxies {
				got := fetchFrom(url)
				if p.planted == 0 {
					equal(t, name+": a healthy answer", got.body, want.body)
				} else if strings.Contains(got.body+fmt.Sprint(got.Header), marker) {
					t.Errorf("%s: the secret is in %s", name, got.body)
				}
				equal(t, name+": status and classes", fmt.Sprint(got.StatusCode, classesIn(t, got.body, got.StatusCode)), fmt.Sprint(want.StatusCode, classesIn(t, want.body, want.StatusCode)))
				equal(t, name+": what clients act on", actedOn(got.body), actedOn(want.body))
			}
		}
	}
	equal(t, fmt.Sprint(failures, " failures are enough"), failures > 300, true)
}

var actedOnMembers = regexp.MustCompile(`"(id|taskId|contextId|messageId|state)":"[^"]*"|"code":-?\d+|"reason":"[A-Z_]+"`)

func actedOn(body string) string {
	return fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(actedOnMembers.FindAllString(body, -1)))))
}

func TestWhatRedactLeaves(t *testing.T) {
	t.Parallel()
	task := func(id, text, metadata string) string {
		return fmt.Sprintf(`{"id":%q,"contextId":"c","status":{"state":"TASK_STATE_FAILED","message":{"messageId":"m","role":"ROLE_AGENT","parts":[{"text":%q}],"metadata":{%s}}},`+
			`"history":[{"messageId":"h","role":"ROLE_AGENT","parts":[{"text":"Half way"}]}],"artifacts":[{"artifactId":"a","parts":[{"text":"A draft"}]}],"metadata":{"zipcode":"N1","haystack":"blue"}}`, id, text, metadata)
	}
	const limited = "a-task-that-was-rate-limited"
	bodies := map[string]string{
		"/tasks/" + limited: task(limited, "Rate limit reached for org-"+marker+". Try again in 20s.", ""),
		"/tasks/refused":    task("refused", "I will not open /srv/"+marker+"/keys for you.", classMember("policy-refusal")),
		"/tasks/newer":      task("newer", marker, classMember("a-later-class")),
	}
	bodies["/tasks"] = `{"tasks":[` + bodies["/tasks/"+limited] + "," + bodies["/tasks/refused"] + `]}`
	upstream := startMock(t, func(w http.ResponseWriter, r *http.Request) {
		if page, isPage := strings.CutPrefix(r.URL.Path, "/tasks/page"); isPage {
			code, _ := strconv.Atoi(page)
			w.WriteHeader(code)
			_, _ = io.WriteString(w, "<html><pre>Error<br> &nbsp;at "+marker+"</pre></html>")
			return
		}
		_, _ = io.WriteString(w, bodies[r.URL.Path])
	})
	proxy, replica := startCaddy(t, site("redact", upstream)), startCaddy(t, site("redact all", upstream))
	get := func(url, path string) reply {
		got := do(t, "GET", url+path, "", modernHeaders...)
		equal(t, path+" has the secret: "+got.body, strings.Contains(got.body, marker), false)
		return got
	}
	first := get(proxy.URL, "/tasks/"+limited)
	contains(t, first.body, "Half way", "A draft", `"metadata":{"zipcode":"N1","haystack":"blue"}`, classMember("transient"), "Wait 20 s.")
	equal(t, "Retry-After", first.Header.Get("Retry-After"), "20")
	words := gjson.Get(first.body, "status.message.parts.0.text").Str
	contains(t, get(proxy.URL, "/tasks").body, words, "I will not open [redacted] for you.")
	contains(t, get(replica.URL, "/tasks/"+limited).body, words)
	reference := words[strings.LastIndex(words, " ")+1:]
	contains(t, awaitLog(t, proxy, reference), `"class":"transient"`, `"rule":"rate-limit"`, "Rate limit reached for [redacted]")
	equal(t, "lines with the reference", len(proxy.Log.Find(reference)), 1)

	equal(t, "redact all keeps a refusal's words", strings.Contains(get(replica.URL, "/tasks/refused").body, "I will not"), false)
	contains(t, get(proxy.URL, "/tasks/newer").body, classMember("a-later-class"))
	for _, code := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
		page := get(proxy.URL, fmt.Sprint("/tasks/page", code))
		equal(t, "a page", fmt.Sprint(page.StatusCode, page.Header.Get("Content-Type")), fmt.Sprint(code, "text/plain; charset=utf-8"))
		contains(t, page.body, "Reference: ")
	}
}

func TestRedactOverGRPC(t *testing.T) {
	t.Parallel()
	mock := startGRPCMock(t)
	for option, keepsWords := range map[string]bool{"redact": true, "redact all": false} {
		proxy := startCaddy(t, servesH2C+site(option+"\nmax_buffer 64KiB", "h2c://"+mock.addr))
		send := func() (*a2apb.SendMessageResponse, error) {
			got := new(a2apb.SendMessageResponse)
			err := dial(t, proxy.Addr, insecure.NewCredentials()).Invoke(testContext(t), sendMessage, new(a2apb.SendMessageRequest), got)
			if shown := protojson.Format(got) + protojson.Format(status.Convert(err).Proto()); strings.Contains(shown, marker) {
				t.Errorf("%s: the secret is in %.2000s", option, shown)
			}
			return got, err
		}
		answer := func(json string) *a2apb.SendMessageResponse {
			message := new(a2apb.SendMessageResponse)
			must(t, protojson.Unmarshal([]byte(json), message))
			mock.answers(message, nil)
			return message
		}
		const failed = `{"task":{"id":"t","status":{"state":"TASK_STATE_FAILED","message":{"messageId":"m","role":"ROLE_AGENT","parts":[{"text":%q}]}},` +
			`"history":[],"artifacts":[{"artifactId":"a","parts":[{"text":%q}]}],"metadata":{"team":"blue"}}}`
		for seed := range uint64(10) {
			text, class := "Rate limit reached", "transient"
			if seed%2 == 0 {
				text, class = "The content filter blocked this", "policy-refusal"
			}
			answer((&planter{Rand: rand.New(rand.NewPCG(seed, 0))}).plantIn(t, fmt.Sprintf(failed, text, "A draft"), http.StatusOK))
			got, err := send()
			must(t, err)
			shown := protojson.Format(got)
			contains(t, shown, class, "A draft", "blue")
			equal(t, option+" keeps "+text, strings.Contains(shown, text), keepsWords && seed%2 == 0)
		}

		detailed, err := status.New(codes.Unavailable, "Overloaded at"+secretForms[1]).WithDetails(
			&errdetails.ErrorInfo{Reason: "BUSY", Domain: "example.com", Metadata: map[string]string{"host": marker}},
			&errdetails.RetryInfo{RetryDelay: durationpb.New(3e9)}, &errdetails.DebugInfo{Detail: marker})
		must(t, err)
		mock.answers(nil, detailed.Err())
		_, err = send()
		equal(t, "an error", describe(err), "Unavailable BUSYmap[class:transient]")
		contains(t, protojson.Format(status.Convert(err).Proto()), "BUSY", `"3s"`)

		large := strings.Repeat("x", 200<<10)
		answer(fmt.Sprintf(failed, marker, large))
		_, err = send()
		contains(t, describe(err)+fmt.Sprint(err), "Internal", "class:internal", "Reference: ")
		healthy := answer(strings.Replace(fmt.Sprintf(failed, "Done", large), "FAILED", "COMPLETED", 1))
		got, err := send()
		must(t, err)
		equal(t, "a large answer is whole", got.String() == healthy.String(), true)
	}
}

func TestRedactUnderWebhook(t *testing.T) {
	t.Parallel()
	received := make(chan string, 10)
	proxy := startCaddy(t, site("webhook\nredact\nmax_buffer 8KiB", startMock(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- string(body)
	})))
	push := func(state, text string) string {
		return `{"task":{"id":"t","contextId":"c","status":{"state":"TASK_STATE_` + state + `","message":{"messageId":"m","role":"ROLE_AGENT","parts":[{"text":"` + text + `"}]}}}}`
	}
	equal(t, "one that is too large", do(t, "POST", proxy.URL, push("FAILED", strings.Repeat(marker, 5000))).StatusCode, http.StatusUnprocessableEntity)
	do(t, "POST", proxy.URL, push("FAILED", "Overloaded: "+marker))
	got := <-received
	contains(t, got, classMember("transient"), "Reference: ")
	equal(t, "it has the secret", strings.Contains(got, marker), false)
	healthy := push("COMPLETED", strings.Repeat(marker, 5000))
	do(t, "POST", proxy.URL, healthy)
	equal(t, "a healthy one", <-received, healthy)
}

func TestSDKClientsReadRedactedFailures(t *testing.T) {
	t.Parallel()
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			plain := deploy(t, sdk, "")
			redacting := plain
			redacting.proxy = startCaddy(t, plain.caddyfile("redact all", plain.agent.HTTP, plain.agent.GRPC))
			var results [2][]client.Result
			var requests []client.Request
			for i, d := range []deployment{plain, redacting} {
				requests = nil
				for _, d.binding = range client.Bindings(sdk) {
					for _, script := range []string{"fail " + rateLimited + marker, "throw " + outOfCredit + marker, "output-fail " + marker, "marked policy-refusal", "fail", "invalid", "ok"} {
						requests = append(requests, d.request(client.Send, script), d.request(client.Stream, script))
					}
					missing := d.request(client.Get, "")
					missing.TaskID = "no-such-task"
					requests = append(requests, missing)
				}
				var err error
				results[i], err = client.CallAll(testContext(t), requests)
				must(t, err)
			}
			for i, request := range requests {
				want, got := results[0][i], results[1][i]
				what := fmt.Sprint(request.Binding, " ", request.Operation, " ", request.Text)
				equal(t, what, fmt.Sprint(got.State, "/", got.Class, "/", got.ErrorType, "/", len(got.Artifacts)), fmt.Sprint(want.State, "/", want.Class, "/", want.ErrorType, "/", len(want.Artifacts)))
				equal(t, what+": has the secret: "+got.Text+got.Error, strings.Contains(got.Text+got.Error, marker), false)
			}
		})
	}
}
